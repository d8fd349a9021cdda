import { requireDelay } from "../../broker/capabilities.ts";
import type { AnswerCommand } from "../../profiles/commands.ts";
import type { SessionContext } from "../context.ts";
import { type Effect, FailureImpact } from "../receipts.ts";

export function answer(command: AnswerCommand, context: SessionContext): Effect | undefined {
  const { verdict, id, messageId } = command;
  const { services, deliveries, subscriptions, reader } = context;
  const transaction = context.transactions.named(command.transaction);
  if (verdict !== "ack" && verdict.kind !== "abandoned") {
    requireDelay(services.broker.capabilities, verdict.delayMs ?? 0);
    if (deliveries.size === 0 && subscriptions.acknowledgesEvents) reader.noteHabit("NACK on a topic");
    else if (command.isPlain) reader.noteHabit("NACK");
  }
  // A redelivery has a new `id` but the same stable `messageId`. So if `id` names a delivery that has been put back,
  // falling back on `messageId` would wrongly settle the redelivery.
  const delivery = deliveries.find(id) ?? (deliveries.hasLapsed(id) ? undefined : deliveries.find(messageId));
  if (!delivery) deliveries.noteUnmatched(id ?? messageId);
  if (!transaction)
    return (
      delivery && { confirmations: delivery.subscription.answer(delivery, verdict), impact: FailureImpact.settlement }
    );
  if (delivery) transaction.answer(delivery, verdict);
  else if (deliveries.hasLapsed(id) || deliveries.hasLapsed(messageId)) transaction.answerLate();
  return undefined;
}
