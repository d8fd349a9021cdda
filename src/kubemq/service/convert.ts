// Between KubeMQ's messages and the broker's.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { QueueMessageSchema } from "../../../gen/kubemq_pb.ts";
import { type Message, NO_TAGS, type QueuedMessage, type StoredMessage, type Tags } from "../../broker/message.ts";

/** The ClientID of what STOMP clients send. SDKs copy it into their replies, where it must not be empty. */
export const STOMP_CLIENT_ID = "stomp";

/** The last time that 64-bit nanoseconds can hold. A STOMP client may ask for a later expiry. */
const LATEST_MS = 9_223_372_036_854;

export interface Content {
  readonly Metadata: string;
  readonly Body: Uint8Array;
  readonly Tags: Record<string, string>;
}

type Sized = Pick<Message, "metadata" | "body" | "tags"> & Partial<Omit<QueuedMessage, "timestamp">>;

export type QueueMessageFields = MessageInitShape<typeof QueueMessageSchema>;

export function messageOf(
  sent: Content & { readonly Channel: string; readonly ClientID: string },
  id: string,
): Message {
  const { Channel: channel, Metadata: metadata, Body: body, ClientID: clientId } = sent;
  return { channel, metadata, tags: tagsOf(sent.Tags), body, id, clientId };
}

export function tagsOf(tags: Record<string, string>): Tags {
  const entries = Object.entries(tags);
  return entries.length === 0 ? NO_TAGS : new Map(entries);
}

export function contentOf({ metadata, body, tags }: Pick<Message, "metadata" | "body" | "tags">): Content {
  return { Metadata: metadata, Body: body, Tags: tags.size === 0 ? {} : Object.fromEntries(tags) };
}

/** No less than the content's encoded size, without encoding it. */
export function sizeOf(message: Sized): number {
  const { metadata, id = "", clientId = "", channel = "", deadLetteredFrom = "", policy } = message;
  let characters = metadata.length + id.length + clientId.length + channel.length;
  characters += deadLetteredFrom.length + (policy?.deadLetterChannel?.length ?? 0);
  for (const [name, value] of message.tags) characters += name.length + value.length + 4;
  return message.body.length + 3 * characters + 128;
}

export function nanosecondsOf(milliseconds: number | undefined): bigint {
  return milliseconds ? BigInt(Math.round(Math.min(milliseconds, LATEST_MS))) * 1_000_000n : 0n;
}

/** What STOMP clients send has no id, so it gets one that is the same on every delivery and after a restart. */
export function idOf(message: StoredMessage): string {
  return message.id ?? `${message.timestamp}-${message.sequence}`;
}

export function queueMessageOf(message: QueuedMessage, defaultMaxDeliveries: number): QueueMessageFields {
  const { policy, timestamp, deadLetteredFrom } = message;
  const lifeMs = policy.expiresAt === undefined ? 0 : policy.expiresAt - (policy.deliverAt ?? timestamp);
  return {
    MessageID: idOf(message),
    ClientID: message.clientId ?? STOMP_CLIENT_ID,
    Channel: message.channel,
    ...contentOf(message),
    Attributes: {
      Timestamp: nanosecondsOf(timestamp),
      Sequence: BigInt(message.sequence),
      ReceiveCount: message.deliveries,
      ReRouted: deadLetteredFrom !== undefined,
      ReRoutedFromQueue: deadLetteredFrom,
      ExpirationAt: nanosecondsOf(policy.expiresAt),
    },
    Policy: {
      ExpirationSeconds: Math.min(Math.max(Math.round(lifeMs / 1000), 0), 2 ** 31 - 1),
      MaxReceiveCount: policy.maxDeliveries ?? defaultMaxDeliveries,
      MaxReceiveQueue: policy.deadLetterChannel,
    },
  };
}
