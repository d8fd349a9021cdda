// RabbitMQ's queue arguments, which a SUBSCRIBE or a SEND may carry.

import { MAX_PRIORITY } from "../../broker/message.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Draft } from "../reading/draft.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ProtocolError } from "../refusals.ts";
import { queueNamedBy } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type HeaderRow, harmless } from "../table.ts";

type ArgumentRow = HeaderRow<SendDraft | SubscribeDraft>;

/** `/amq/queue/` names a queue that was declared elsewhere, so the frame's arguments are ignored. */
export function declaresNothing(draft: Draft): boolean {
  return /^\/(amq\/queue|reply-queue)\//.test(draft.get("destination")?.text ?? "");
}

function argument(
  name: string,
  examples: string[],
  about: string,
  settingsOf: (value: HeaderValue, draft: Draft) => Partial<QueueSettings>,
): ArgumentRow {
  const read = (value: HeaderValue, draft: Draft): void => {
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

function typeIn({ text }: HeaderValue): Partial<QueueSettings> {
  if (text !== "stream") return text === "quorum" ? { countsDeliveries: true } : {};
  throw new ProtocolError(
    "not supported",
    "There are no stream queues. Use /topic-store/, and subscribe with start-from.",
  );
}

// biome-ignore format: reads as a table
export const ARGUMENTS: readonly ArgumentRow[] = [
  argument("x-message-ttl", ["0", "100", "600000"], "Sets the queue's `ttlMs`. With 0, only a consumer that is waiting gets a message.", (value) => ({ ttlMs: count(value) })),
  argument("x-max-length", ["1", "2"], "Sets `maxLength`.", (value, draft) => ({ maxLength: count(value), ...overflowIn(draft) })),
  argument("x-max-length-bytes", ["4", "1000"], "Sets `maxBytes`.", (value, draft) => ({ maxBytes: count(value), ...overflowIn(draft) })),
  argument("x-overflow", ["drop-head", "reject-publish"], "With `reject-publish`, a full queue refuses a SEND. Otherwise its oldest message is discarded, or dead-lettered if there is a dead-letter exchange.", (_, draft) => overflowIn(draft)),
  argument("x-dead-letter-exchange", [""], "An expired message becomes a dead letter.", () => ({ onExpiry: "dead-letter" })),
  argument("x-dead-letter-routing-key", ["mail"], "If the dead-letter exchange's name is empty, names the dead-letter queue.",
    (value, draft) => (value.text && draft.get("x-dead-letter-exchange")?.text === "" ? { deadLetterChannel: queueNamedBy(value, draft) } : {})),
  argument("x-max-priority", ["2", "10"], "The queue obeys `priority`, from 0 up to this value. A message that has none has 0.",
    (value) => ({ priority: true, maxPriority: Math.min(count(value), MAX_PRIORITY) })),
  argument("x-delivery-limit", ["1"], "Sets `maxDeliveries`, to the value plus one.", (value) => ({ maxDeliveries: count(value) + 1 })),
  argument("x-single-active-consumer", ["true"], "Sets `singleConsumer`.", (value) => (value.boolean() ? { singleConsumer: true } : {})),
  argument("x-queue-type", ["classic", "quorum", "stream"], "With `quorum`, a redelivery has `x-delivery-count`. `stream` is refused.", typeIn),
  acts("x-expires", ["600000"], "The queue is removed after this many ms with no consumer.", (value, draft) => {
    if (!declaresNothing(draft)) draft.declare(value, { maxUnusedMs: count(value, 1) });
  }),
  ...["x-max-age", "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes"].map((name) => harmless(name, [], "It applies only to streams.")),
];
