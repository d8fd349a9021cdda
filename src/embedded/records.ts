// A record is a message on disk: the length of its head as 4 big-endian bytes, the head as UTF-8 JSON, then the body.
// The head is [metadata, [[tag, value], ...], id, clientId, maxDeliveries, deadLetterChannel], with null for what is absent.
import { type Message, NO_TAGS, type QueuedMessage, type QueuePolicy, type Tags } from "../broker/message.ts";
import { ROW_FIELDS, type Rows } from "./storage/storage.ts";

type Head = [string, [string, string][], string | null, string | null, number | null, string | null];

export const NO_POLICY: QueuePolicy = {};
const LENGTH_BYTES = 4;
const utf8 = new TextEncoder();
const fromUtf8 = new TextDecoder();

/** Encodes the part of a record before its body. A producer mostly repeats it, so the last one is kept. */
export class HeadEncoder {
  #last:
    | { tags: Tags; metadata: string; id?: string; clientId?: string; policy: QueuePolicy; bytes: Uint8Array }
    | undefined;

  encode({ tags, metadata, id, clientId }: Message, policy: QueuePolicy): Uint8Array {
    const last = this.#last;
    if (
      last?.tags === tags &&
      last.metadata === metadata &&
      last.id === id &&
      last.clientId === clientId &&
      last.policy === policy
    ) {
      return last.bytes;
    }
    const head: Head = [
      metadata,
      [...tags],
      id ?? null,
      clientId ?? null,
      policy.maxDeliveries ?? null,
      policy.deadLetterChannel ?? null,
    ];
    const bytes = utf8.encode(" ".repeat(LENGTH_BYTES) + JSON.stringify(head));
    for (let at = 0; at < LENGTH_BYTES; at++) bytes[at] = (bytes.length - LENGTH_BYTES) >>> (24 - 8 * at);
    this.#last = { tags, metadata, id, clientId, policy, bytes };
    return bytes;
  }
}

/** `extraDeliveries` is 1 for messages that are about to be delivered. Bodies are views of the page. */
export function decodeRows(rows: Rows | undefined, channel: string, extraDeliveries: number): QueuedMessage[] {
  if (!rows) return [];
  const fields = new Float64Array(rows.fields);
  const records = new Uint8Array(rows.records);
  const view = new DataView(rows.records);
  let start = 0;
  let headText = "";
  let head!: Head;
  let tags = NO_TAGS;
  return rows.origins.map((origin, index) => {
    const at = index * ROW_FIELDS;
    const bodyStart = start + LENGTH_BYTES + view.getUint32(start);
    const text = fromUtf8.decode(records.subarray(start + LENGTH_BYTES, bodyStart));
    if (text !== headText) {
      headText = text;
      head = JSON.parse(text) as Head;
      tags = head[1].length > 0 ? new Map(head[1]) : NO_TAGS;
    }
    start = fields[at + 4] as number;
    const [metadata, , id, clientId, maxDeliveries, deadLetterChannel] = head;
    const expiresAt = fields[at + 3];
    // A dead letter has had what its sender's policy asked for.
    const hasPolicy = origin === null && (expiresAt || maxDeliveries || deadLetterChannel);
    return {
      channel,
      metadata,
      tags,
      body: records.subarray(bodyStart, start),
      id: id ?? undefined,
      clientId: clientId ?? undefined,
      sequence: fields[at] as number,
      timestamp: fields[at + 1] as number,
      deliveries: (fields[at + 2] as number) + extraDeliveries,
      policy: hasPolicy
        ? {
            expiresAt: expiresAt || undefined,
            maxDeliveries: maxDeliveries ?? undefined,
            deadLetterChannel: deadLetterChannel ?? undefined,
          }
        : NO_POLICY,
      deadLetteredFrom: origin ?? undefined,
    };
  });
}

/** A message that was just stored, as `decodeRows` would give it for its first delivery. */
export function asStored(message: Message, policy: QueuePolicy, sequence: number, timestamp: number): QueuedMessage {
  const { channel, metadata, tags, body, id, clientId } = message;
  return {
    channel,
    metadata,
    tags,
    body,
    id,
    clientId,
    sequence,
    timestamp,
    deliveries: 1,
    policy,
    deadLetteredFrom: undefined,
  };
}
