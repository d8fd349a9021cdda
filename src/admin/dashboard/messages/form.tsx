// The form of a message, and what came of sending it. Send and "Edit and send again" share them.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type Data, reasonOf } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { PATTERN_LABELS } from "../channels/names.ts";
import { Button, Field, Select, useTask } from "../parts/controls.tsx";
import { dateTime } from "../parts/format.ts";
import { Banner, Card, Empty, type Parent } from "../parts/layout.tsx";
import { Content } from "./content.tsx";

const ENCODINGS = { utf8: "Text", base64: "Base64" };

/** The outcomes that are no success, and the words that lead to the channel's name. */
const DOUBTS: Partial<Record<Data<"SentTo">["outcome"], string>> = {
  duplicate: "Not taken by",
  unheard: "Lost on",
  uncertain: "Passed to",
};

export interface MessageDraft {
  readonly destination: string;
  readonly headers: string;
  readonly body: string;
  readonly encoding: string;
}

type HeaderField = [name: string, value: string];

/**
 * As in a STOMP frame, a line splits at its first colon and the first of a repeated name counts. A line that begins as
 * one of `originals` does is taken exactly, with any colons in its name and any spaces round its value.
 */
export function readHeaders(lines: string[], originals: HeaderField[] = []): Record<string, string> {
  const names = originals.map(([name]) => name).sort((a, b) => b.length - a.length);
  const read = (line: string): HeaderField => {
    const known = names.find((name) => line.startsWith(`${name}: `));
    if (known !== undefined) return [known, line.slice(known.length + 2)];
    const colon = line.indexOf(":");
    if (colon < 0) throw new Error(`The header "${line}" needs a colon between its name and its value`);
    if (!line.slice(0, colon).trim()) throw new Error(`The header "${line}" needs a name before its colon`);
    return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
  };
  const headers = new Map<string, string>();
  for (const line of lines.filter((each) => each.trim())) {
    const [name, value] = read(line);
    if (!headers.has(name)) headers.set(name, value);
  }
  return Object.fromEntries(headers);
}

function Result({ sent: { channels, deliver_at, reply, notes }, at }: { sent: Data<"Sent">; at: string }) {
  const failure = reply && (reply.error || (!reply.executed && "not executed"));
  return (
    <>
      {reply ? (
        <Banner tone={failure ? "bad" : "good"}>{failure ? `The responder failed: ${failure}` : "Executed"}</Banner>
      ) : (
        channels.map((to) => (
          <Banner key={to.pattern + to.name} tone={to.outcome in DOUBTS ? "warn" : "good"}>
            {DOUBTS[to.outcome] ?? "Sent to"} the {PATTERN_LABELS[to.pattern].toLowerCase()} <ChannelLink {...to} /> at{" "}
            {at}. {to.detail}
            {deliver_at && `, and will not be delivered before ${dateTime(deliver_at)}`}.
          </Banner>
        ))
      )}
      {notes.map((note) => (
        <Banner key={note} tone="warn">
          {note}
        </Banner>
      ))}
      {reply && <Content of={reply} />}
    </>
  );
}

/** The form's children stand beside its Send button. */
interface FormProps extends Parent {
  readonly draft: MessageDraft;
  /** The fields that say where the message goes. */
  readonly address: ComponentChildren;
  /** Why the body cannot be edited, if it cannot. */
  readonly fixedBody?: string | false;
  readonly enabled?: boolean;
  change(changed: Partial<MessageDraft>): void;
  send(signal: AbortSignal): Promise<Data<"Sent">>;
}

/** The browser's own checks are off: `send` says in words what is wrong, and only of the fields in view. */
export function MessageForm({ draft, address, fixedBody, enabled = true, change, send, children }: FormProps) {
  const task = useTask();
  const [result, setResult] = useState<ComponentChildren>(
    <Empty title="Nothing sent yet">The confirmation, or the response to a command or query, appears here.</Empty>,
  );
  async function perform(signal: AbortSignal): Promise<void> {
    try {
      setResult(<Result sent={await send(signal)} at={new Date().toLocaleTimeString()} />);
    } catch (error) {
      setResult(<Banner tone="bad">{reasonOf(error)}</Banner>);
    }
    document.getElementById("result")?.scrollIntoView({ block: "nearest" });
  }
  return (
    <div class="columns">
      <Card title="Message">
        <form class="content" noValidate onSubmit={() => enabled && task.run(perform)}>
          <div class="fields">{address}</div>
          <Field label="Headers, one to a line">
            <textarea
              rows={4}
              placeholder="content-type: application/json"
              spellcheck={false}
              value={draft.headers}
              onInput={(event) => change({ headers: event.currentTarget.value })}
            />
          </Field>
          {fixedBody ? (
            <Banner tone="plain">{fixedBody}</Banner>
          ) : (
            <Field label="Body">
              <textarea
                rows={10}
                spellcheck={false}
                value={draft.body}
                onInput={(event) => change({ body: event.currentTarget.value })}
              />
            </Field>
          )}
          <div class="fields">
            {!fixedBody && (
              <Field label="Body is">
                <Select
                  label="Body is"
                  choices={ENCODINGS}
                  value={draft.encoding}
                  onChange={(encoding) => change({ encoding })}
                />
              </Field>
            )}
            {children}
            <Button kind="primary" busy={task.busy} enabled={enabled}>
              Send
            </Button>
          </div>
        </form>
      </Card>
      <Card title="Result">
        <div id="result" class="content" aria-live="polite">
          {task.busy ? (
            <div class="actions">
              <Banner tone="plain">Waiting…</Banner>
              <Button onClick={task.cancel}>Stop waiting</Button>
            </div>
          ) : (
            result
          )}
        </div>
      </Card>
    </div>
  );
}
