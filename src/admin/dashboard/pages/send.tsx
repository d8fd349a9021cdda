import type { Pattern } from "../../../broker/message.ts";
import { readDestination } from "../../../profiles/names/prefixes.ts";
import { act } from "../api/actions.ts";
import type { Data } from "../api/client.ts";
import {
  asDestination,
  type ChannelName,
  hostInFrontOf,
  isPattern,
  PATTERN_LABELS,
  placeOf,
} from "../channels/names.ts";
import { MessageForm, readHeaders } from "../messages/form.tsx";
import { Field, Select } from "../parts/controls.tsx";
import { Heading } from "../parts/layout.tsx";
import { useDraft, wholeNumber } from "../state/address.ts";
import { server, usualHost } from "../state/server.ts";
import { useSignal } from "../state/signal.ts";

function readTimeout(text: string): number | undefined {
  const timeout = wholeNumber(text);
  if (text && !timeout) throw new Error("The timeout must be a whole number of milliseconds, 1 or more");
  return timeout;
}

export function SendPage({ preset }: { preset: ChannelName | undefined }) {
  const [draft, change] = useDraft({
    pattern: preset?.pattern ?? ("queues" as Pattern),
    destination: placeOf(preset?.name ?? "").local,
    vhost: preset ? placeOf(preset.name).vhost : usualHost("operate"),
    headers: "",
    body: "",
    encoding: "utf8",
    timeout: "",
  });
  const host = hostInFrontOf(draft.destination.trim());
  const typed = draft.destination.trim().slice(host.length);
  const destination = asDestination(typed, draft.pattern);
  const { pattern } = readDestination(destination);
  const isRequest = pattern === "commands" || pattern === "queries";

  function send(signal: AbortSignal): Promise<Data<"Sent">> {
    if (!typed) throw new Error("The message needs a channel or a destination");
    const { body, encoding } = draft;
    const timeout_ms = isRequest ? readTimeout(draft.timeout.trim()) : undefined;
    return act("POST", "send", signal, {
      destination: host + destination,
      vhost: draft.vhost.trim() || undefined,
      headers: readHeaders(draft.headers.split("\n")),
      body,
      encoding,
      timeout_ms,
    });
  }
  const choose = (chosen: string): void => {
    if (isPattern(chosen)) change({ pattern: chosen, destination: host + readDestination(typed).rest });
  };
  const address = (
    <>
      {(useSignal(server).overview?.vhosts ?? 1) > 1 && (
        <Field label="Virtual host">
          <input
            spellcheck={false}
            value={draft.vhost}
            onInput={(event) => change({ vhost: event.currentTarget.value })}
          />
        </Field>
      )}
      <Field label="Pattern">
        <Select
          label="Pattern"
          choices={pattern ? PATTERN_LABELS : { "": "As written" }}
          value={pattern ?? ""}
          onChange={choose}
        />
      </Field>
      <Field label="Channel or destination">
        <input
          placeholder="orders.new"
          spellcheck={false}
          value={draft.destination}
          onInput={(event) => change({ destination: event.currentTarget.value })}
        />
      </Field>
    </>
  );
  return (
    <>
      <Heading
        title="Send"
        about="Publish a message, or send a command or query. Headers mean what they do in a STOMP SEND."
      />
      <MessageForm draft={draft} change={change} address={address} send={send}>
        {isRequest && (
          <Field label="Timeout in ms">
            <input
              inputMode="numeric"
              placeholder="the server's"
              value={draft.timeout}
              onInput={(event) => change({ timeout: event.currentTarget.value })}
            />
          </Field>
        )}
      </MessageForm>
    </>
  );
}
