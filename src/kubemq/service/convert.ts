// Converts between KubeMQ's messages and the broker's, for the gRPC service.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { QueueMessageSchema, ResponseSchema } from "../../../gen/kubemq_pb.ts";
import type { Broker } from "../../broker/broker.ts";
import { type Message, type QueuedMessage, type StoredMessage, sizeOf } from "../../broker/message.ts";
import { deliveryLimit } from "../../broker/queues/disposition.ts";
import { NANOSECONDS_PER_MS } from "../protocol.ts";
import type { Caller } from "./calls/caller.ts";

/** The ClientID on messages from STOMP clients. SDKs copy it into their replies, where it must not be empty. */
export const STOMP_CLIENT_ID = "stomp";

/** The last time that 64-bit nanoseconds can hold. A STOMP client may ask for a later expiry. */
const LATEST_MS = 9_223_372_036_854;

export interface ServiceContent {
  readonly Metadata: string;
  readonly Body: Uint8Array;
  readonly Tags: Record<string, string>;
}

export type QueueMessageFields = MessageInitShape<typeof QueueMessageSchema>;
export type ResponseFields = MessageInitShape<typeof ResponseSchema>;

export function messageOf(
  sent: ServiceContent & { readonly Channel: string; readonly ClientID: string },
  id: string,
  sender: Caller,
): Message {
  const { Channel: channel, Metadata: metadata, Body: body, ClientID: clientId } = sent;
  return { channel, metadata, tags: sender.tagsOf(sent.Tags), body, id, clientId };
}

export function contentOf({ metadata, body, tags }: Pick<Message, "metadata" | "body" | "tags">): ServiceContent {
  return { Metadata: metadata, Body: body, Tags: Object.fromEntries(tags) };
}

/** An upper bound on the message's encoded size, found without encoding it. Protobuf adds a few bytes to each tag. */
export function encodedSizeOf(message: QueuedMessage): number {
  const { tags, death, policy } = message;
  const characters = (death?.origin.length ?? 0) + (policy.deadLetterChannel?.length ?? 0);
  return sizeOf(message) + 2 * tags.bytes.length + 3 * characters;
}

export function nanosecondsOf(milliseconds: number | undefined): bigint {
  return milliseconds ? BigInt(Math.round(Math.min(milliseconds, LATEST_MS))) * NANOSECONDS_PER_MS : 0n;
}

/** A message from a STOMP client has no id, so it gets one that is the same on every delivery and after a restart. */
export function idOf(message: StoredMessage): string {
  return message.id ?? `${message.timestamp}-${message.sequence}`;
}

export function queueMessageOf(message: QueuedMessage, { queueRules }: Pick<Broker, "queueRules">): QueueMessageFields {
  const { policy, timestamp, death } = message;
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
      ReRouted: death !== undefined,
      ReRoutedFromQueue: death?.origin,
      ExpirationAt: nanosecondsOf(policy.expiresAt),
    },
    Policy: {
      ExpirationSeconds: Math.min(Math.max(Math.round(lifeMs / 1000), 0), 2 ** 31 - 1),
      MaxReceiveCount: deliveryLimit(message, queueRules.of(message.channel)),
      MaxReceiveQueue: policy.deadLetterChannel,
    },
  };
}
