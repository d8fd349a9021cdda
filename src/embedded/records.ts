// A record is a message on disk. Numbers are big-endian, and the first byte tells the two forms apart.
//
// Form 2: the byte 0x82; the tags' escape level, as its position in ESCAPE_LEVELS, plus 0x80 for a text message; the
// lengths of the tags and of the extras, as 4 bytes each; the tags' bytes; the extras; the body. Most messages have no
// extras. They are UTF-8 JSON: [metadata, id, clientId, maxDeliveries, deadLetterChannel, topic, expiresTo, whenDue],
// with null for what is absent. The last two are left out if both are absent.
//
// Form 1, which is only read: the length of its head as 4 bytes, below 2^31; the head; the body. The head is the
// extras' JSON with [[tag, value], ...] as a second item.

import { DEFAULT_PRIORITY, type Message, type QueuedMessage, type QueuePolicy } from "../broker/message.ts";
import type { Death } from "../broker/queues/dead-letters.ts";
import { ESCAPE_LEVELS, type EscapeLevel, NO_TAGS, type Tag, Tags } from "../broker/tags.ts";
import { type Rank, ROW, type Rows } from "./storage/storage.ts";

type ExtrasTail = [
  id: string | null,
  clientId: string | null,
  maxDeliveries: number | null,
  deadLetters: string | null,
  topic?: string | null,
  expiresTo?: string | null,
  whenDue?: QueuePolicy["whenDue"] | null,
];
type Extras = [metadata: string, ...ExtrasTail];

interface RecordContent {
  readonly tags: Tags;
  readonly extras: Extras;
  readonly body: Uint8Array;
  readonly isText?: boolean | undefined;
}

/** A message with its place in a queue. */
export interface Entry extends QueuedMessage, Rank {
  readonly group: string | undefined;
  /** The id of the row in `records`, or the negated id in `stored`. */
  readonly record: number;
  /** The body's length in bytes. */
  readonly size: number;
}

export type StoredPut = { readonly message: Message } & Pick<Entry, "policy" | "sequence" | "record">;

export const NO_POLICY: QueuePolicy = {};
const FORM_2 = 0x82;
const LF = 10;
const TEXT = 0x80;
const AT = { escapeLevel: 1, tagsLength: 2, extrasLength: 6, tags: 10, oldHead: 4 };
const NO_EXTRAS: Extras = ["", null, null, null, null];
const NO_BYTES = new Uint8Array(0);
const utf8 = new TextEncoder();
const fromUtf8 = new TextDecoder();

export function encodeExtras({ metadata, id, clientId, topic }: Message, policy: QueuePolicy): Uint8Array {
  const { maxDeliveries, deadLetterChannel, expiresTo, whenDue } = policy;
  if (metadata === "" && (id ?? clientId ?? maxDeliveries ?? deadLetterChannel ?? topic ?? expiresTo) === undefined)
    return NO_BYTES;
  const rare = (expiresTo ?? whenDue) === undefined ? [] : [expiresTo, whenDue];
  return utf8.encode(JSON.stringify([metadata, id, clientId, maxDeliveries, deadLetterChannel, topic, ...rare]));
}

export function recordBytes({ tags, body }: Message, extras: Uint8Array): number {
  return AT.tags + tags.bytes.length + extras.length + body.length;
}

/** `view` is a view of `target`. */
export function writeRecord(
  { tags, body, isText }: Message,
  extras: Uint8Array,
  target: Uint8Array,
  view: DataView,
  start: number,
): void {
  const extrasStart = start + AT.tags + tags.bytes.length;
  target[start] = FORM_2;
  target[start + AT.escapeLevel] = ESCAPE_LEVELS.indexOf(tags.escapeLevel) | (isText ? TEXT : 0);
  view.setUint32(start + AT.tagsLength, tags.bytes.length);
  view.setUint32(start + AT.extrasLength, extras.length);
  target.set(tags.bytes, start + AT.tags);
  target.set(extras, extrasStart);
  target.set(body, extrasStart + extras.length);
}

/** All of a record but its body. */
export function headOf(message: Message, extras: Uint8Array): Uint8Array {
  const bodiless = { ...message, body: NO_BYTES };
  const head = new Uint8Array(recordBytes(bodiless, extras));
  writeRecord(bodiless, extras, head, new DataView(head.buffer), 0);
  return head;
}

function readRecord(records: Uint8Array, view: DataView, start: number, end: number): RecordContent {
  const json = (from: number, to: number): unknown => JSON.parse(fromUtf8.decode(records.subarray(from, to)));
  if (records[start] !== FORM_2) {
    const bodyStart = start + AT.oldHead + view.getUint32(start);
    const [metadata, tags, ...rest] = json(start + AT.oldHead, bodyStart) as [string, Tag[], ...ExtrasTail];
    return { tags: Tags.of(tags), extras: [metadata, ...rest], body: records.subarray(bodyStart, end) };
  }
  const tagsStart = start + AT.tags;
  const extrasStart = tagsStart + view.getUint32(start + AT.tagsLength);
  const bodyStart = extrasStart + view.getUint32(start + AT.extrasLength);
  const flags = view.getUint8(start + AT.escapeLevel);
  const escapeLevel = ESCAPE_LEVELS[flags & ~TEXT] as EscapeLevel;
  return {
    isText: flags >= TEXT || undefined,
    tags: extrasStart === tagsStart ? NO_TAGS : new Tags(records.subarray(tagsStart, extrasStart), escapeLevel),
    extras: bodyStart === extrasStart ? NO_EXTRAS : (json(extrasStart, bodyStart) as Extras),
    body: records.subarray(bodyStart, end),
  };
}

/** Reads the tags from a record's first bytes. Returns undefined if `head` ends before the tags do, or is damaged. */
export function tagsInRecord(head: Uint8Array): Tags | undefined {
  try {
    const view = new DataView(head.buffer, head.byteOffset, head.length);
    if (head[0] !== FORM_2) return readRecord(head, view, 0, head.length).tags;
    const end = AT.tags + view.getUint32(AT.tagsLength);
    const isWhole = end <= head.length && (end === AT.tags || head[end - 1] === LF);
    return isWhole ? new Tags(head.subarray(AT.tags, end), "unchecked") : undefined;
  } catch {
    return undefined;
  }
}

/** Reads the sender's `expiresTo` from a record's first bytes. Returns undefined also if those are damaged. */
export function expiresToInRecord(head: Uint8Array): string | undefined {
  try {
    const view = new DataView(head.buffer, head.byteOffset, head.length);
    return readRecord(head, view, 0, head.length).extras[6] ?? undefined;
  } catch {
    return undefined;
  }
}

/** `extraDeliveries` is 1 for messages that are about to be delivered. Tags and bodies are views of the page. */
export function decodeRows(rows: Rows | undefined, channel: string, extraDeliveries: number): Entry[] {
  if (!rows) return [];
  const fields = new Float64Array(rows.fields);
  const records = new Uint8Array(rows.records);
  const view = new DataView(rows.records);
  const entries: Entry[] = [];
  let at = 0;
  const field = (name: number): number => fields[at + name] as number;
  const text = (name: number): string | undefined => (field(name) === 0 ? undefined : rows.texts[field(name) - 1]);
  for (let start = 0; at < fields.length; start = field(ROW.recordEnd), at += ROW.length) {
    const { tags, extras, body, isText } = readRecord(records, view, start, field(ROW.recordEnd));
    const death = text(ROW.death);
    // The sender's delivery limit and dead-letter queues have done their job once the message is a dead letter.
    const [, , , maxDeliveries, deadLetterChannel, , expiresTo, whenDue] = death === undefined ? extras : NO_EXTRAS;
    const expiresAt = field(ROW.expiresAt);
    entries.push({
      channel,
      metadata: extras[0],
      tags,
      body,
      id: extras[1] ?? undefined,
      clientId: extras[2] ?? undefined,
      isText,
      topic: extras[5] ?? undefined,
      sequence: field(ROW.sequence),
      timestamp: field(ROW.timestamp),
      deliveries: field(ROW.deliveries) + extraDeliveries,
      failures: field(ROW.failures),
      policy:
        expiresAt || maxDeliveries || deadLetterChannel || whenDue || typeof expiresTo === "string"
          ? {
              expiresAt: expiresAt || undefined,
              maxDeliveries: maxDeliveries ?? undefined,
              deadLetterChannel: deadLetterChannel ?? undefined,
              ...(expiresAt > 0 && field(ROW.byRule) === 1 && { expiresByRule: true }),
              ...(typeof expiresTo === "string" && { expiresTo }),
              ...(whenDue && { whenDue }),
            }
          : NO_POLICY,
      reason: text(ROW.reason),
      death: death === undefined ? undefined : (JSON.parse(death) as Death),
      priority: field(ROW.priority),
      retryAt: field(ROW.retryAt),
      group: text(ROW.group),
      record: field(ROW.record),
      size: body.length,
    });
  }
  return entries;
}

/** A message that was just stored, as `decodeRows` would give it for its first delivery. */
export function asStored({ message, policy, sequence, record }: StoredPut, timestamp: number): Entry {
  const { channel, metadata, tags, body, id, clientId, isText, topic } = message;
  return {
    channel,
    metadata,
    tags,
    body,
    id,
    clientId,
    isText,
    topic,
    sequence,
    timestamp,
    deliveries: 1,
    failures: 0,
    policy,
    reason: undefined,
    death: policy.death,
    priority: policy.priority ?? DEFAULT_PRIORITY,
    retryAt: 0,
    group: policy.group,
    record,
    size: body.length,
  };
}
