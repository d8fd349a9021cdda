import { requireDelay } from "../../broker/capabilities.ts";
import type { RawFrame } from "../../codec/raw-frame.ts";
import { ProtocolError } from "../errors.ts";
import { booleanHeader, wholeNumberHeader } from "../header-values.ts";
import { type Effect, Stake } from "../receipts.ts";
import type { Services } from "../services.ts";
import type { Deliveries, Verdict } from "../subscriptions/deliveries.ts";

export interface AckScope {
  readonly services: Services;
  readonly deliveries: Deliveries;
}

export function ack(frame: RawFrame, { deliveries }: AckScope): Effect | undefined {
  return answer(frame, deliveries, "ack");
}

export function nack(frame: RawFrame, { services, deliveries }: AckScope): Effect | undefined {
  const kind = booleanHeader("requeue", frame.value("requeue"), true) ? "failed" : "rejected";
  const headers = { get: (name: string) => frame.value(name) };
  const delayMs = wholeNumberHeader(headers, "stompgate-delay", "a whole number of milliseconds");
  requireDelay(services.broker.capabilities, delayMs ?? 0);
  return answer(frame, deliveries, { kind, delayMs, reason: frame.value("stompgate-reason") });
}

function answer(frame: RawFrame, deliveries: Deliveries, verdict: Verdict): Effect | undefined {
  // Clients mix these two up, so either is taken in any version.
  if (!frame.find("id") && !frame.find("message-id")) {
    throw new ProtocolError(
      "malformed frame",
      `${frame.command} needs an id or message-id header, with the value of the MESSAGE's message-id.`,
    );
  }
  const delivery = deliveries.find(frame.value("id")) ?? deliveries.find(frame.value("message-id"));
  return delivery && { confirmations: delivery.answer(verdict), stake: Stake.settlement };
}
