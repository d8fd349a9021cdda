import { useRef, useState } from "preact/hooks";
import { act } from "../api/actions.ts";
import type { Data } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { type ChannelName, channelPath, destinationOf } from "../channels/names.ts";
import { messagePath } from "../messages/actions.tsx";
import { headersOf } from "../messages/content.tsx";
import { lineOf, MessageForm, readHeaders } from "../messages/form.tsx";
import type { ListedMessage } from "../messages/scan.ts";
import { Field } from "../parts/controls.tsx";
import { bytes } from "../parts/format.ts";
import { Heading, Pending } from "../parts/layout.tsx";
import { useDraft, useParameters } from "../state/address.ts";
import { useAnswer } from "../state/answer.ts";
import { isEmbedded } from "../state/server.ts";

/** As base64 in JSON, this still fits in a request. */
const EDITABLE_BYTES = 1024 * 1024;

/** A text area turns every line end into LF. */
function withLineEndsOf(original: string, edited: string): string {
  return original.includes("\r\n") && !/(?<!\r)\n/.test(original) ? edited.replace(/\r?\n/g, "\r\n") : edited;
}

function Editor({ queue, original }: { queue: ChannelName; original: ListedMessage }) {
  const headers = headersOf(original).filter(([name]) => !name.startsWith("stompgate-dead-"));
  const initial = {
    destination: destinationOf({ ...queue, name: original.dead_letter?.origin ?? queue.name }),
    headers: headers.map(lineOf).join("\n"),
    body: original.body,
    encoding: original.encoding as string,
    keeps: !isEmbedded(),
  };
  const [draft, change] = useDraft(initial);
  const [isReplaced, setReplaced] = useState(false);

  /** What was not touched is left out, and so stays the original's, byte for byte. */
  async function send(signal: AbortSignal): Promise<Data<"Sent">> {
    const isNewBody = draft.body !== initial.body || draft.encoding !== initial.encoding;
    const sent = await act<Data<"Sent">>("POST", messagePath(queue, original, "/resend"), signal, {
      ...(draft.destination !== initial.destination && { destination: draft.destination.trim() }),
      ...(draft.headers !== initial.headers && { headers: readHeaders(draft.headers, headers) }),
      ...(isNewBody && { body: withLineEndsOf(original.body, draft.body), encoding: draft.encoding }),
      keep_original: draft.keeps,
    });
    setReplaced(!draft.keeps);
    return sent;
  }
  const address = (
    <Field label="Destination">
      <input
        spellcheck={false}
        value={draft.destination}
        onInput={(event) => change({ destination: event.currentTarget.value })}
      />
    </Field>
  );
  const fixedBody =
    original.truncated && `A body of ${bytes(original.size)} is too large to edit here, and is sent as it is.`;
  return (
    <MessageForm
      draft={draft}
      change={change}
      address={address}
      fixedBody={fixedBody}
      enabled={!isReplaced}
      send={send}
    >
      <label class="check">
        <input
          type="checkbox"
          checked={draft.keeps}
          disabled={!isEmbedded()}
          onChange={(event) => change({ keeps: event.currentTarget.checked })}
        />
        Keep the original{!isEmbedded() && " (KubeMQ cannot remove one message)"}
      </label>
    </MessageForm>
  );
}

export function ResendPage({ queue, sequence }: { queue: ChannelName; sequence: string }) {
  const query = { timestamp: useParameters().timestamp, max_body_bytes: EDITABLE_BYTES };
  const path = `${channelPath(queue)}/messages/${encodeURIComponent(sequence)}`;
  const { data, error } = useAnswer<ListedMessage>(path, query, { revision: "" });
  // The form stays, with what was typed, when the original has gone.
  const original = useRef(data);
  original.current ??= data;
  const about = (
    <>
      Message {sequence} of <ChannelLink {...queue} />. The new one takes its place, unless you keep it.
    </>
  );
  return (
    <>
      <Heading title="Edit and send again" about={about} />
      {original.current ? (
        <Editor queue={queue} original={original.current} />
      ) : (
        <div class="card">
          <Pending error={error} />
        </div>
      )}
    </>
  );
}
