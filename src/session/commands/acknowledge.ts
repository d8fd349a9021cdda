import { requireDelay } from "../../broker/capabilities.ts";
import type { Verdict } from "../../broker/queues/disposition.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { SessionContext } from "../context.ts";
import { ProtocolError } from "../errors.ts";
import { booleanHeader, wholeNumberHeader } from "../headers/values.ts";
import { type Effect, FailureImpact } from "../receipts.ts";
import type { Deliveries } from "../subscriptions/queue/deliveries.ts";
import type { Transaction } from "./transactions.ts";

export function ack(frame: RawFrame, { deliveries }: SessionContext, transaction?: Transaction): Effect | undefined {
  return applyVerdict(frame, deliveries, "ack", transaction);
}

export function nack(frame: RawFrame, context: SessionContext, transaction?: Transaction): Effect | undefined {
  const { services, client, deliveries, subscriptions } = context;

  const delayMs = wholeNumberHeader(frame, "stompgate-delay", "a whole number of milliseconds");
  const requeues = booleanHeader(
    "requeue",
    frame.get("requeue"),
    !services.settings.nackDeadLetters || delayMs !== undefined,
  );
  requireDelay(services.broker.capabilities, delayMs ?? 0);
  const reason = frame.get("stompgate-reason");
  if (deliveries.size === 0 && subscriptions.acknowledgesEvents)
    services.foreignFeatures.noteHabit(client, "NACK on a topic");
  else if (!frame.find("requeue") && (delayMs ?? reason) === undefined)
    services.foreignFeatures.noteHabit(client, "NACK");
  return applyVerdict(frame, deliveries, { kind: requeues ? "failed" : "rejected", delayMs, reason }, transaction);
}

function applyVerdict(
  frame: RawFrame,
  deliveries: Deliveries,
  verdict: Verdict,
  transaction: Transaction | undefined,
): Effect | undefined {
  // STOMP 1.2 names the delivery in `id` and older versions in `message-id`. Clients mix them up, so either is taken.
  if (!frame.find("id") && !frame.find("message-id")) {
    throw new ProtocolError(
      "malformed frame",
      `${frame.command} needs an id or message-id header, with the value of the MESSAGE's message-id.`,
    );
  }
  const id = frame.get("id");
  // A redelivery has a new `id` but the same stable `message-id`. So if `id` names a delivery that has been put back,
  // falling back on `message-id` would wrongly settle the redelivery.
  const delivery =
    deliveries.find(id) ?? (deliveries.hasLapsed(id) ? undefined : deliveries.find(frame.get("message-id")));
  if (!delivery) deliveries.noteUnmatched(id ?? frame.get("message-id"));
  if (!transaction)
    return (
      delivery && { confirmations: delivery.subscription.answer(delivery, verdict), impact: FailureImpact.settlement }
    );
  if (delivery) transaction.answer(delivery, verdict);
  else if (deliveries.hasLapsed(id) || deliveries.hasLapsed(frame.get("message-id"))) transaction.answerLate();
  return undefined;
}
