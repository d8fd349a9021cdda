// The format of an export and an import: a JSON object for each message, one to a line.

import { Buffer } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { setImmediate } from "node:timers/promises";
import { z } from "@hono/zod-openapi";
import type { Send } from "../../broker/broker.ts";
import { requirePolicy } from "../../broker/capabilities.ts";
import { localNameOf } from "../../broker/channel.ts";
import { type FoundMessage, MESSAGE_STATES } from "../../broker/management/channel-manager.ts";
import { DEFAULT_PRIORITY, MAX_PRIORITY } from "../../broker/message.ts";
import { CAUSES, type Death } from "../../broker/queues/dead-letters.ts";
import { MAX_KEY_LENGTH, withOrdering } from "../../broker/queues/header-names.ts";
import { Tags, USER_TAG } from "../../broker/tags.ts";
import { writableChannelName } from "../channels/name.ts";
import { inWords } from "../http/bad-input.ts";
import { refuse, timeOrNull } from "../http/envelope.ts";
import type { AdminOptions } from "../options.ts";
import { KeptMessage } from "../shapes/index.ts";
import { type DurableChannel, describeMessage, sendersExpiryOf } from "./lookup.ts";
import { bodyOf, encoding, headerMap } from "./outgoing.ts";

const BODY_PIECE_BYTES = 256 * 1024;
/** JSON can write a byte as six characters. The cap is near the longest string. */
const longestLine = (maxBodyBytes: number): number => Math.min(6 * maxBodyBytes + 2 ** 20, 500_000_000);

/** An export may be imported into another virtual host, and the names in it then mean that host's channels. */
const localName = writableChannelName.transform(localNameOf);
const time = z.iso.datetime({ offset: true }).transform(Date.parse).nullish();
const Line = z.strictObject({
  ...Object.fromEntries(Object.keys(KeptMessage.shape).map((field) => [field, z.unknown().optional()])),
  // An export is stored data, so a file from a release that wrote this field must still be taken.
  dead_lettered_from: z.unknown().optional(),
  body: z.string(),
  encoding,
  truncated: z.literal(false, "the body is cut short; use an export").optional(),
  // An SDK's message can have more than a STOMP sender's.
  tags: headerMap(1000, z.string()).optional(),
  metadata: z.string().default(""),
  id: z.string().nullish(),
  client_id: z.string().nullish(),
  topic: localName.nullish(),
  is_text: z.boolean().optional(),
  sequence: z.unknown().optional(),
  timestamp: z.unknown().optional(),
  state: z.enum(MESSAGE_STATES).nullish(),
  max_deliveries: z.int().min(1).nullish(),
  dead_letter_queue: localName.nullish(),
  expires_to: localName.or(z.literal("")).nullish(),
  priority: z.int().min(0).max(MAX_PRIORITY).nullish(),
  group: z.string().min(1).max(MAX_KEY_LENGTH).nullish(),
  deliver_at: time,
  expires_at: time,
  dead_letter: z
    .object({
      origin: localName,
      cause: z.enum(CAUSES).nullish(),
      reason: z.string().max(8192).nullish(),
      attempts: z.int().min(0).nullish(),
      at: time,
    })
    .transform(
      ({ origin, cause, reason, attempts, at }): Death => ({
        origin,
        cause: cause ?? undefined,
        reason: reason ?? undefined,
        deliveries: attempts ?? undefined,
        at: at ?? undefined,
      }),
    )
    .nullish(),
});

export async function* linesIn(
  body: Pick<ReadableStreamDefaultReader<Uint8Array>, "read">,
  maxBodyBytes: number,
  onChunk: () => void,
): AsyncIterable<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let line = "";
  for (let isOver = false; !isOver; ) {
    const { value, done } = await body.read();
    let text: string;
    try {
      text = decoder.decode(value, { stream: !done });
    } catch {
      refuse(400, "from here on, the file is not UTF-8");
    }
    const [first = "", ...rest] = text.split("\n");
    if (line.length + first.length > longestLine(maxBodyBytes)) refuse(413, "it is longer than the largest message");
    line += first;
    for (const next of rest) {
      yield line;
      line = next;
    }
    isOver = done;
    onChunk();
  }
  yield line;
}

export function readLine(text: string): z.output<typeof Line> {
  let given: unknown;
  try {
    given = JSON.parse(text);
  } catch {
    refuse(400, "it is not JSON; each line must be one whole object");
  }
  const { data: line, error } = Line.safeParse(given);
  return line ?? refuse(400, inWords(error, "the line"));
}

export function sendOf(
  { broker, settings, clock }: AdminOptions,
  line: z.output<typeof Line>,
  { pattern, name: channel }: DurableChannel,
): Send {
  const message = {
    channel,
    metadata: line.metadata,
    tags: Tags.of(line.tags ?? []).withoutLookalikes(USER_TAG),
    body: bodyOf(line, settings.maxBodySize),
    id: line.id ?? undefined,
    clientId: line.client_id ?? undefined,
    isText: line.is_text || undefined,
  };
  if (pattern === "store") return { pattern, message };
  const [kept, byTags] = withOrdering({ ...message, topic: line.topic ?? undefined }, broker.queueRules.of(channel));
  const priority = line.priority ?? byTags?.priority;
  const policy = {
    priority: priority === DEFAULT_PRIORITY ? undefined : priority,
    group: line.group ?? byTags?.group,
    deliverAt: line.deliver_at && line.deliver_at > clock.now() ? line.deliver_at : undefined,
    // A dead letter's expiry is its dead-letter queue's.
    expiresAt: (line.dead_letter ? undefined : line.expires_at) ?? undefined,
    maxDeliveries: line.max_deliveries ?? undefined,
    deadLetterChannel: line.dead_letter_queue ?? undefined,
    expiresTo: line.expires_to ?? undefined,
    // In the queue that it died in, it is alive again.
    death: line.dead_letter?.origin === localNameOf(channel) ? undefined : (line.dead_letter ?? undefined),
  };
  requirePolicy(broker.capabilities, policy);
  return { pattern, message: kept, policy };
}

/** All of a message's line but its end. A large body comes in pieces, so that writing it holds nobody up. */
function* unfinishedLine(found: FoundMessage): Iterable<string> {
  const { body, id, isText } = found.message;
  const queued = "policy" in found.message ? found.message : undefined;
  const { body: _, ...row } = {
    ...describeMessage(found, 0),
    truncated: false,
    id,
    is_text: isText,
    expires_at: timeOrNull(queued && sendersExpiryOf(queued)),
    max_deliveries: queued?.policy.maxDeliveries,
    dead_letter_queue: queued?.policy.deadLetterChannel,
    expires_to: queued?.policy.expiresTo,
  };
  yield `${JSON.stringify(row).slice(0, -1)},"body":"`;
  const decoder = new StringDecoder(row.encoding);
  for (let at = 0; at < body.length; at += BODY_PIECE_BYTES) {
    const piece = Buffer.from(body.buffer, body.byteOffset + at, Math.min(BODY_PIECE_BYTES, body.length - at));
    yield JSON.stringify(at + piece.length < body.length ? decoder.write(piece) : decoder.end(piece)).slice(1, -1);
  }
}

/** A line's end is held back until the next message has been read. Some proxies hide a cut, but half a line shows. */
export async function* exportOf(slices: AsyncIterable<FoundMessage[]>): AsyncIterable<Uint8Array> {
  let lineEnd = "";
  for await (const messages of slices) {
    let text = "";
    for (const found of messages) {
      text += lineEnd;
      lineEnd = '"}\n';
      for (const piece of unfinishedLine(found)) {
        text += piece;
        if (text.length < BODY_PIECE_BYTES / 2) continue;
        yield Buffer.from(text);
        text = "";
        await setImmediate();
      }
    }
    yield Buffer.from(text);
  }
  yield Buffer.from(lineEnd);
}
