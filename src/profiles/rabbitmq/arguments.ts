// RabbitMQ's queue arguments, which a SUBSCRIBE or a SEND may carry.

import { EMPTY_SEGMENT, isOwn } from "../../broker/channel.ts";
import { MAX_PRIORITY } from "../../broker/message.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { QUORUM, QUORUM_DELIVERIES } from "../../broker/queues/policies.ts";
import type { QueueSettings } from "../../broker/queues/settings.ts";
import type { QueueWish } from "../commands.ts";
import type { Draft } from "../reading/draft.ts";
import type { FrameReader } from "../reading/reader.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ProtocolError } from "../refusals.ts";
import { MAX_NAME_LENGTH, queueNamedBy } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type HeaderRow, harmless } from "../table.ts";

type Declaring = SendDraft | SubscribeDraft;
type ArgumentRow = HeaderRow<Declaring>;

const MAX_REMEMBERED = 256;

/** By connection and queue: what the first frame that named the queue asked of it. */
const firstWishes = new WeakMap<FrameReader, Map<string, QueueWish | undefined>>();

/** A SEND to a topic has no queue, and `/amq/queue/` names one that was declared elsewhere. */
export function declaresNothing(draft: Declaring): boolean {
  if (draft.kind === "send" && draft.destinations[0]?.pattern !== "queues") return true;
  return /^\/(amq\/queue|reply-queue)\//.test(draft.get("destination")?.text ?? "");
}

/** RabbitMQ declares a queue when a connection first names it, and passes over the arguments of its later frames. */
export function declareOnce(draft: Declaring): void {
  const destination = draft.destinations[0];
  if (destination?.pattern !== "queues") return;
  const { reader, declares, profile } = draft;
  const { channel } = destination;
  const wishes = firstWishes.get(reader) ?? new BoundedMap(MAX_REMEMBERED);
  if (!wishes.has(channel)) {
    if (declaresNothing(draft)) return;
    firstWishes.set(reader, wishes.set(channel, declares));
    // With a definitions file, permissions and `/amq/queue/` ask whether a queue has been declared.
    if (!declares && !isOwn(channel) && !destination.isLocal && profile.broker.queueRules.hostOf(channel))
      draft.destinations = [{ ...destination, isKept: true }];
    return;
  }
  if (!declares) return;
  const first = wishes.get(channel);
  for (const [field, name] of Object.entries(declares.askedWith))
    if (!first?.askedWith[field]) draft.ignore(draft.get(name) as HeaderValue);
  // The first wish is made again, because the queue may have been removed since.
  draft.declares = draft.kind === "send" && profile.broker.declarations.of(channel) ? undefined : first;
}

function argument(
  name: string,
  examples: string[],
  about: string,
  settingsOf: (value: HeaderValue, draft: Draft) => Partial<QueueSettings>,
): ArgumentRow {
  const read = (value: HeaderValue, draft: Declaring): void => {
    const settings = declaresNothing(draft) ? {} : settingsOf(value, draft);
    if (Object.keys(settings).length > 0) draft.declare(value, { settings });
  };
  return acts(name, examples, about, read, { asks: ALWAYS });
}

function count(value: HeaderValue, min = 0): number {
  return value.integer(`a whole number from ${min}`, min);
}

function overflowIn(draft: Draft): Partial<QueueSettings> {
  const overflow = draft.get("x-overflow");
  if (overflow?.text === "reject-publish" || overflow?.text === "reject-publish-dlx") return { onOverflow: "refuse" };
  if (overflow && overflow.text !== "drop-head") overflow.refuse("drop-head or reject-publish or reject-publish-dlx");
  return { onOverflow: draft.get("x-dead-letter-exchange") ? "dead-letter" : "discard" };
}

function typeIn({ text }: HeaderValue, draft: Draft): Partial<QueueSettings> {
  if (text === "stream")
    throw new ProtocolError(
      "not supported",
      "There are no stream queues. Use /topic-store/, and subscribe with start-from.",
    );
  if (text !== "quorum") return {};
  // With no dead-letter exchange RabbitMQ would discard the message, so we go on delivering it.
  if (!draft.get("x-dead-letter-exchange") || draft.get("x-delivery-limit")) return QUORUM;
  return { ...QUORUM, maxDeliveries: Math.min(QUORUM_DELIVERIES, draft.profile.settings.maxDeliveries) };
}

function deadLetteringIn(exchange: HeaderValue, draft: Draft): Partial<QueueSettings> {
  const key = draft.get("x-dead-letter-routing-key");
  if (exchange.text === "" && key?.text)
    return { onExpiry: "dead-letter", deadLetterChannel: queueNamedBy(key, draft) };
  if (exchange.text === "") return { onExpiry: "dead-letter" };
  if (exchange.text.length > MAX_NAME_LENGTH) exchange.refuse(`${MAX_NAME_LENGTH} characters at most`);
  const deadLetterKey = key && (key.text ? queueNamedBy(key, draft) : EMPTY_SEGMENT);
  return { onExpiry: "dead-letter", deadLetterExchange: exchange.text, ...(deadLetterKey && { deadLetterKey }) };
}

// biome-ignore format: reads as a table
export const ARGUMENTS: readonly ArgumentRow[] = [
  argument("x-message-ttl", ["0", "100", "600000"], "Sets the queue's `ttlMs`, which also cuts a longer `expiration` short. With 0, only a consumer that is waiting gets a message.", (value) => ({ ttlMs: count(value) })),
  argument("x-max-length", ["0", "1", "2"], "Sets `maxLength`. Messages that consumers hold do not count.", (value, draft) => ({ maxLength: count(value), ...overflowIn(draft) })),
  argument("x-max-length-bytes", ["4", "30", "1000"], "Sets `maxBytes`, likewise.", (value, draft) => ({ maxBytes: count(value), ...overflowIn(draft) })),
  argument("x-overflow", ["drop-head", "reject-publish"], "With `reject-publish`, a full queue refuses a SEND. Otherwise its oldest message is discarded, or dead-lettered if there is a dead-letter exchange.", (_, draft) => overflowIn(draft)),
  argument("x-dead-letter-exchange", ["", "", "amq.topic"], "An expired message becomes a dead letter. Dead letters go through this exchange. Those that would reach nobody wait in `dlq.<queue>`.", deadLetteringIn),
  acts("x-dead-letter-routing-key", ["mail"], "Replaces the routing key of dead letters. If their exchange's name is empty, it names their queue.", undefined, { asks: ALWAYS }),
  argument("x-max-priority", ["2", "10"], "The queue obeys `priority`, from 0 up to this value. A message that has none has 0.",
    (value) => ({ priority: true, maxPriority: Math.min(count(value), MAX_PRIORITY) })),
  argument("x-delivery-limit", ["1"], "Sets `maxDeliveries`, to the value plus one.", (value) => ({ maxDeliveries: count(value) + 1 })),
  argument("x-single-active-consumer", ["true"], "Sets `singleConsumer`.", (value) => (value.boolean() ? { singleConsumer: true } : {})),
  argument("x-queue-type", ["classic", "quorum", "stream"], "With `quorum`, a redelivery has `x-delivery-count`, a `priority` above 4 goes first, and a queue with a dead-letter exchange allows 21 deliveries. `stream` is refused.", typeIn),
  acts("x-expires", ["100", "600000"], "The queue is removed after this many ms with no consumer, unless a new connection has declared it again.", (value, draft) => {
    if (!declaresNothing(draft)) draft.declare(value, { maxUnusedMs: count(value, 1) });
  }),
  ...["x-max-age", "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes"].map((name) => harmless(name, [], "It applies only to streams.")),
];
