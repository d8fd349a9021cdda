import { useRef, useState } from "preact/hooks";
import { act } from "../api/actions.ts";
import type { Data } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { asDestination, type ChannelName, channelPath, destinationOf, hostInFrontOf } from "../channels/names.ts";
import { messagePath } from "../messages/actions.tsx";
import { headersOf } from "../messages/content.tsx";
import { type MessageDraft, MessageForm, readHeaders } from "../messages/form.tsx";
import { bodyCoding, headerCoding } from "../messages/line-ends.ts";
import type { ListedMessage } from "../messages/scan.ts";
import { Field } from "../parts/controls.tsx";
import { bytes } from "../parts/format.ts";
import { Heading, Pending } from "../parts/layout.tsx";
import { notify } from "../parts/notices.tsx";
import { useDraft, useParameters } from "../state/address.ts";
import { useAnswer } from "../state/answer.ts";
import { offers } from "../state/server.ts";

/** As base64 in JSON, this still fits in a request. */
const EDITABLE_BYTES = 1024 * 1024;

interface BodyDraft {
  readonly body: string;
  readonly encoding: string;
  /** The text that the field was filled from, which decides how its line ends are shown. */
  readonly source: string;
}

function textDraft(source: string): BodyDraft {
  return { body: bodyCoding(source).show(source), encoding: "utf8", source };
}

function contentOf({ body, encoding, source }: BodyDraft): { body: string; encoding: string } {
  return { body: encoding === "utf8" ? bodyCoding(source).read(body) : body, encoding };
}

/** The same bytes in the other encoding. It throws if they are not base64, or not text. */
function recoded(draft: BodyDraft): BodyDraft {
  if (draft.encoding === "base64") {
    const data = Uint8Array.from(atob(draft.body), (character) => character.charCodeAt(0));
    return textDraft(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data));
  }
  const data = new TextEncoder().encode(contentOf(draft).body);
  return { body: btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join("")), encoding: "base64", source: "" };
}

function Editor({ queue, original }: { queue: ChannelName; original: ListedMessage }) {
  const headers = headersOf(original);
  const coding = headerCoding(headers.join());
  const initial = {
    destination: destinationOf({ ...queue, name: original.dead_letter?.origin ?? queue.name }),
    headers: headers.map((header) => coding.show(header.join(": "))).join("\n"),
    ...(original.encoding === "utf8"
      ? textDraft(original.body)
      : { body: original.body, encoding: "base64", source: "" }),
    keeps: !offers("actions on single messages"),
  };
  const [draft, change] = useDraft(initial);
  const [isReplaced, setReplaced] = useState(false);

  function edit(changed: Partial<MessageDraft>): void {
    try {
      change((changed.encoding ?? draft.encoding) === draft.encoding ? changed : recoded(draft));
    } catch {
      notify("bad", "This body is not text, so it stays as Base64. To write text in its place, empty it first.");
      // Drawing the form again sets the choice back.
      change({});
    }
  }

  /** What was not touched is left out, and so stays the original's, byte for byte. */
  async function send(signal: AbortSignal): Promise<Data<"Sent">> {
    const isNewBody = draft.body !== initial.body || draft.encoding !== initial.encoding;
    const headerLines = draft.headers.split("\n").map(coding.read);
    const typed = draft.destination.trim();
    const host = hostInFrontOf(typed);
    const destination = host + asDestination(typed.slice(host.length), "queues");
    const sent = await act<Data<"Resent">>("POST", messagePath(queue, original, "/resend"), signal, {
      ...(draft.destination !== initial.destination && { destination }),
      ...(draft.headers !== initial.headers && { headers: readHeaders(headerLines, headers) }),
      ...(isNewBody && contentOf(draft)),
      keep_original: draft.keeps,
    });
    setReplaced(sent.replaced);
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
    <MessageForm draft={draft} change={edit} address={address} fixedBody={fixedBody} enabled={!isReplaced} send={send}>
      <label class="check">
        <input
          type="checkbox"
          checked={draft.keeps}
          disabled={!offers("actions on single messages")}
          onChange={(event) => change({ keeps: event.currentTarget.checked })}
        />
        Keep the original{!offers("actions on single messages") && " (KubeMQ cannot remove one message)"}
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
