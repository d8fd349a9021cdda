// Between the broker's messages and KubeMQ's.
import type { EventReceive, QueueMessage } from "../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type Message, originOfDeadLetters, type QueuedMessage, type StoredMessage } from "../../broker/message.ts";
import { Tags } from "../../broker/tags.ts";

/** KubeMQ refuses a message with neither body nor metadata, so such a message travels with this as its metadata. */
export const EMPTY_PLACEHOLDER = "stompgate:empty";
/** Unix milliseconds. KubeMQ's own expiry is in whole seconds, ends at 12 hours and cannot be counted. */
export const EXPIRY_TAG = "stompgate-expires-at";
/** KubeMQ's cap, which it also writes into every message whose sender set none. */
export const KUBEMQ_MAX_DELIVERIES = 1024;
/** Room for field headers, and for what KubeMQ wraps around a message to store and deliver it. */
export const ENVELOPE_BYTES = 1024;
export const NANOSECONDS_PER_MS = 1_000_000n;

export interface Content {
  readonly Channel: string;
  readonly Metadata: string;
  readonly Body: Uint8Array;
  readonly Tags: Record<string, string>;
}

export function contentOf({ channel, metadata, body, tags }: Message): Content {
  const Metadata = metadata === "" && body.length === 0 ? EMPTY_PLACEHOLDER : metadata;
  return { Channel: channel, Metadata, Body: body, Tags: Object.fromEntries(tags) };
}

/** No less than the encoded size of what the sender wrote. */
export function wireSizeOf({ Channel, Metadata, Body, Tags }: Content): number {
  // KubeMQ's envelope repeats the channel.
  let bytes = Body.length + 2 * Buffer.byteLength(Channel) + Buffer.byteLength(Metadata);
  for (const [name, value] of Object.entries(Tags)) bytes += Buffer.byteLength(name) + Buffer.byteLength(value) + 12;
  return bytes;
}

/** Throws if KubeMQ could not take and deliver it. */
export function checkedSize(content: Content, limit: number): number {
  const bytes = wireSizeOf(content);
  if (bytes + ENVELOPE_BYTES <= limit) return bytes;
  const most = limit - ENVELOPE_BYTES;
  throw new BrokerError("too large", `the message is ${bytes} bytes with its headers, and KubeMQ takes ${most}`);
}

/** KubeMQ cannot take white space or a colon in a group's name. */
export function wireGroup(group: string): string {
  return group.replace(/[\s\p{Cc}:%]/gu, encodeURIComponent);
}

function metadataOf({ Metadata, Body }: Content): string {
  return Body.length === 0 && Metadata === EMPTY_PLACEHOLDER ? "" : Metadata;
}

export function eventOf(event: EventReceive): Message {
  const { Channel: channel, Body: body, EventID: id } = event;
  return { channel, metadata: metadataOf(event), tags: Tags.from(event.Tags), body, id };
}

export function storedOf(event: EventReceive): StoredMessage {
  const { channel, metadata, tags, body, id } = eventOf(event);
  const timestamp = Number(event.Timestamp / NANOSECONDS_PER_MS);
  return { channel, metadata, tags, body, id, sequence: Number(event.Sequence), timestamp };
}

export function queuedOf(wire: QueueMessage, channel: string, deliveries: number): QueuedMessage {
  const { Attributes: attributes, Policy: policy } = wire;
  const { [EXPIRY_TAG]: expiry, ...tags } = wire.Tags;
  const origin = originOfDeadLetters(channel);
  const limit = policy?.MaxReceiveCount;
  return {
    channel,
    metadata: metadataOf(wire),
    tags: Tags.from(tags),
    body: wire.Body,
    id: wire.MessageID,
    clientId: wire.ClientID,
    sequence: Number(attributes?.Sequence ?? 0n),
    timestamp: Number((attributes?.Timestamp ?? 0n) / NANOSECONDS_PER_MS),
    deliveries,
    policy: {
      // A dead letter keeps its tags, but must stay.
      expiresAt: expiry && origin === undefined ? Number(expiry) : undefined,
      maxDeliveries: limit && limit !== KUBEMQ_MAX_DELIVERIES ? limit : undefined,
      deadLetterChannel: policy?.MaxReceiveQueue || undefined,
    },
    deadLetteredFrom: attributes?.ReRoutedFromQueue || origin,
  };
}
