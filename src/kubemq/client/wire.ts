// Converts between the broker's messages and KubeMQ's, for the gateway.
import type { EventReceive, QueueMessage } from "../../../gen/kubemq_pb.ts";
import { channelProblem, hostPrefixOf, localNameOf } from "../../broker/channel.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { Message, QueuedMessage, StoredMessage } from "../../broker/message.ts";
import { type Death, holdsDeadLetters, originOfDeadLetters } from "../../broker/queues/dead-letters.ts";
import {
  DEATH_TAGS,
  DELIVERIES,
  deathTagsOf,
  EXPIRES_AT,
  EXPIRES_BY_RULE,
  EXPIRES_TO,
  FAILURES,
  FIRST_ID,
  IS_TEXT,
  LAST_REASON,
  SERVER_TAGS,
  TOPIC,
} from "../../broker/queues/header-names.ts";
import { exchangeNameOf } from "../../broker/router.ts";
import { looksLike, type Tag, Tags, USER_TAG } from "../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES, NANOSECONDS_PER_MS } from "../protocol.ts";

/** KubeMQ refuses a message with neither body nor metadata, so such a message travels with this as its metadata. */
const EMPTY_PLACEHOLDER = "stompgate:empty";

/** Room for field headers, and for what KubeMQ wraps around a message to store and deliver it. */
export const ENVELOPE_BYTES = 1024;

export interface WireContent {
  readonly Channel: string;
  readonly Metadata: string;
  readonly Body: Uint8Array;
  readonly Tags: Record<string, string>;
}

export function contentOf({ channel, metadata, body, tags, isText, topic }: Message): WireContent {
  const Metadata = metadata === "" && body.length === 0 ? EMPTY_PLACEHOLDER : metadata;
  const content = { Channel: channel, Metadata, Body: body, Tags: Object.fromEntries(tags) };
  if (isText) content.Tags[IS_TEXT] = "true";
  if (topic) content.Tags[TOPIC] = topic;
  return content;
}

/** An upper bound on the encoded size of a message's channel, metadata, body and tags. */
export function wireSizeOf({ Channel, Metadata, Body, Tags }: WireContent): number {
  // KubeMQ's envelope repeats the channel.
  let bytes = Body.length + 2 * Buffer.byteLength(Channel) + Buffer.byteLength(Metadata);
  for (const [name, value] of Object.entries(Tags)) bytes += Buffer.byteLength(name) + Buffer.byteLength(value) + 12;
  return bytes;
}

/** Returns the message's size. Throws if the message is too large for KubeMQ to take and deliver. */
export function checkedSize(content: WireContent, limit: number): number {
  const bytes = wireSizeOf(content);
  if (bytes + ENVELOPE_BYTES <= limit) return bytes;
  const most = limit - ENVELOPE_BYTES;
  throw new BrokerError("too large", `the message is ${bytes} bytes with its headers, and KubeMQ takes ${most}`);
}

/** KubeMQ cannot take white space or a colon in a group's name. */
export function wireGroup(group: string): string {
  return group.replace(/[\s\p{Cc}:%]/gu, encodeURIComponent);
}

export function metadataOf({ Metadata, Body }: WireContent): string {
  return Body.length === 0 && Metadata === EMPTY_PLACEHOLDER ? "" : Metadata;
}

/**
 * Removes `stompgate-user` and its lookalikes from the tags in a reply, because KubeMQ passes on whatever an SDK wrote.
 * With `stampUser` the exact name stays, since an SDK's tag cannot be told from another gateway's.
 */
export function withoutForgedUser<Reply extends object>(reply: Reply, stampUser: boolean): Reply {
  const { Tags: tags, Messages = [] }: Partial<Pick<QueueMessage, "Tags"> & { Messages: QueueMessage[] }> = reply;
  for (const name in tags) if (looksLike(name, USER_TAG) && !(stampUser && name === USER_TAG)) delete tags[name];
  for (const message of Messages) withoutForgedUser(message, stampUser);
  return reply;
}

export function eventOf(event: EventReceive): Message {
  const { Channel: channel, Body: body, EventID: id } = event;
  return {
    channel,
    metadata: metadataOf(event),
    tags: Tags.from(event.Tags),
    body,
    id,
    isText: IS_TEXT in event.Tags || undefined,
    topic: channelIn(event.Tags[TOPIC]) || undefined,
    death: DEATH_TAGS.origin in event.Tags ? deathOf(event, channel) : undefined,
  };
}

export function storedOf(event: EventReceive): StoredMessage {
  const { channel, metadata, tags, body, id, isText } = eventOf(event);
  const timestamp = Number(event.Timestamp / NANOSECONDS_PER_MS);
  return { channel, metadata, tags, body, id, isText, sequence: Number(event.Sequence), timestamp };
}

export interface FetchedMessage extends QueuedMessage {
  /** KubeMQ's own count of deliveries, which starts again with each copy of the message. */
  readonly receiveCount: number;
}

/** `receiveCount` counts the delivery that is about to be made, if there is one. */
export function queuedOf(wire: QueueMessage, channel: string, receiveCount: number): FetchedMessage {
  const { Attributes: attributes, Policy: policy, Tags: tags } = wire;
  const limit = policy?.MaxReceiveCount;
  const death = deathOf(wire, channel);
  // A dead letter that KubeMQ moved unchanged still has its original expiry tag, which must no longer apply.
  const stays = holdsDeadLetters(channel) && death?.cause === undefined;
  return {
    channel,
    metadata: metadataOf(wire),
    tags: Tags.of(Object.entries(tags).filter(([name]) => !SERVER_TAGS.includes(name))),
    body: wire.Body,
    id: tags[FIRST_ID] ?? wire.MessageID,
    isText: IS_TEXT in tags || undefined,
    topic: channelIn(tags[TOPIC]) || undefined,
    clientId: wire.ClientID,
    sequence: Number(attributes?.Sequence ?? 0n),
    timestamp: Number((attributes?.Timestamp ?? 0n) / NANOSECONDS_PER_MS),
    receiveCount,
    deliveries: (numberIn(tags[DELIVERIES]) ?? 0) + receiveCount,
    failures: (numberIn(tags[FAILURES]) ?? 0) + Math.max((attributes?.ReceiveCount ?? 0) - 1, 0),
    reason: tags[LAST_REASON],
    policy: {
      // Expiry travels as a tag. KubeMQ's own has whole seconds, a 12-hour limit, and no count of what expired.
      expiresAt: stays ? undefined : numberIn(tags[EXPIRES_AT]),
      expiresByRule: tags[EXPIRES_BY_RULE] === "true" || undefined,
      expiresTo: death ? undefined : channelIn(tags[EXPIRES_TO]),
      maxDeliveries: limit && limit !== KUBEMQ_MAX_DELIVERIES ? limit : undefined,
      deadLetterChannel: policy?.MaxReceiveQueue || undefined,
    },
    death,
  };
}

/** The tags that carry a message's counts, reason and death to its copy. `queuedOf` reads them. */
export function historyTagsOf({ deliveries, failures, reason, death }: QueuedMessage): Tag[] {
  const tags: Tag[] = death ? deathTagsOf(death) : [];
  if (deliveries > 0) tags.push([DELIVERIES, String(deliveries)], [FAILURES, String(failures)]);
  if (reason) tags.push([LAST_REASON, reason]);
  return tags;
}

function deathOf(
  { Tags: tags, Attributes: attributes }: Pick<QueueMessage, "Tags" | "Attributes">,
  channel: string,
): Death | undefined {
  const [tagged, topic] = [tags[DEATH_TAGS.origin], tags[TOPIC]];
  // A dead letter that is moved back keeps its tags. So tags that name this queue as the origin are out of date.
  // And whoever wrote them, they cannot lead into another virtual host.
  if (tagged === undefined || tagged === localNameOf(channel) || hostPrefixOf(localNameOf(tagged))) {
    const origin = localNameOf(attributes?.ReRoutedFromQueue ?? "") || originOfDeadLetters(channel);
    return origin === undefined ? undefined : { origin };
  }
  const [deliveries, at] = [numberIn(tags[DEATH_TAGS.deliveries]), numberIn(tags[DEATH_TAGS.at])];
  return {
    origin: localNameOf(tagged),
    ...(topic && { topic: "", via: { exchange: exchangeNameOf(topic) } }),
    cause: tags[DEATH_TAGS.cause] as Death["cause"],
    reason: tags[DEATH_TAGS.reason],
    deliveries,
    at,
  };
}

function numberIn(tag: string | undefined): number | undefined {
  return tag !== undefined && /^\d{1,16}$/.test(tag) ? Number(tag) : undefined;
}

/** An SDK can write any tag. One that is no possible local name gives "". */
function channelIn(tag: string | undefined): string | undefined {
  return tag && (channelProblem(tag, false) ? "" : localNameOf(tag));
}
