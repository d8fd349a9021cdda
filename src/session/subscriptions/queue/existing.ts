// A client may give a short life or a length limit to a queue that it creates. Doing the same to an existing queue
// would destroy messages for which other senders already have a RECEIPT.

import { holdsDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { type Declaration, ORDINARY_QUEUE } from "../../../broker/queues/declarations.ts";
import { hasLimit, overflowOf, type QueueSettings } from "../../../broker/queues/settings.ts";
import { quote } from "../../../codec/frame.ts";
import type { QueueWish } from "../../../profiles/commands.ts";
import { Postponed } from "../../../profiles/postponed.ts";
import { ProtocolError } from "../../../profiles/refusals.ts";
import type { SessionContext } from "../../context.ts";

const NO_LIMIT = Number.POSITIVE_INFINITY;
const LIMITS = ["ttlMs", "maxLength", "maxBytes"] as const;

/** Throws `Postponed` if only the disk can tell. Dead-letter queues are the server's, and always count as existing. */
export function queueExists(context: SessionContext, queue: string): boolean {
  const { declarations, queueRules } = context.services.broker;
  if (queueRules.definitionOf(queue)?.isAutoDelete === false) return true;
  if (holdsDeadLetters(queue) || declarations.of(queue) || declarations.hasConsumers(queue)) return true;
  const answer = context.lookedUp?.get(queue) ?? declarations.holdsAnything(queue);
  if (typeof answer === "boolean") return answer;
  throw new Postponed(
    answer.then((exists) => {
      context.lookedUp = (context.lookedUp ?? new Map<string, boolean>()).set(queue, exists);
    }),
  );
}

/** Names the field of a `QueueWish` by which `asked` would shorten the queue's life or length, or change its creator's limits. */
function conflictingField(old: Declaration, inForce: QueueSettings, asked: Declaration): string | undefined {
  if (asked.holder !== old.holder) return "isExclusive";
  if (asked.lifetime !== old.lifetime && asked.lifetime !== "kept") return "isAutoDelete";
  if (asked.maxUnusedMs !== old.maxUnusedMs && asked.maxUnusedMs !== inForce.maxUnusedMs) return "maxUnusedMs";
  // A full queue that is bound to a topic takes out its oldest message, but this queue is set to refuse senders when
  // full.
  if (isFirstBinding(old, asked) && hasLimit(asked.settings ?? {}) && overflowOf(inForce) === "refuse")
    return "bindings";
  return LIMITS.find((field) => {
    const [before, now] = [old.settings?.[field], asked.settings?.[field]];
    return now !== before && (before !== undefined || (now ?? NO_LIMIT) < (inForce[field] ?? NO_LIMIT));
  });
}

function isFirstBinding(old: Declaration, asked: Declaration): boolean {
  return old.bindings.length === 0 && asked.bindings.length > 0;
}

/** Returns the declaration to store. Throws if `asked` conflicts with an existing queue. */
export function allowedDeclaration(
  context: SessionContext,
  queue: string,
  asked: Declaration,
  wish: QueueWish | undefined,
): Declaration {
  const { declarations, queueRules } = context.services.broker;
  const [old, inForce] = [declarations.of(queue) ?? ORDINARY_QUEUE, queueRules.of(queue)];
  const field = conflictingField(old, inForce, asked);
  const header = field && (wish?.askedWith[field] ?? "this subscription");
  const beginsToDiscard = asked.settings?.onOverflow === "discard" && inForce.onOverflow !== "discard";
  if (!(header || beginsToDiscard || isFirstBinding(old, asked)) || !queueExists(context, queue)) return asked;
  if (header) {
    const advice =
      "Leave that out, use another name, or have the operator give the queue a rule (STOMPGATE_QUEUES_FILE).";
    throw new ProtocolError(
      "invalid header",
      `The queue ${quote(queue)} exists, and ${header} would change its life or its length. ${advice}`,
    );
  }
  // A length limit may imply discarding on overflow, but an existing queue keeps the overflow rule that it has.
  const settings = beginsToDiscard
    ? { ...asked.settings, onOverflow: old.settings?.onOverflow ?? inForce.onOverflow }
    : asked.settings;
  // Other clients were using the queue before this binding, so it outlives the subscription.
  return isFirstBinding(old, asked) ? { ...asked, settings, outlivesBindings: true } : { ...asked, settings };
}
