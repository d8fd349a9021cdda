import type { RawFrame } from "../../codec/raw-frame.ts";
import { ProtocolError } from "../errors.ts";
import { invalidHeader } from "../header-values.ts";
import { type Effect, Stake } from "../receipts.ts";
import type { Deliveries, Verdict } from "../subscriptions/deliveries.ts";

export interface AckScope {
  readonly deliveries: Deliveries;
}

export function ack(frame: RawFrame, { deliveries }: AckScope): Effect | undefined {
  return answer(frame, deliveries, "ack");
}

export function nack(frame: RawFrame, { deliveries }: AckScope): Effect | undefined {
  // Python clients write False.
  const requeue = frame.value("requeue") ?? "true";
  if (!/^(true|false)$/i.test(requeue)) throw invalidHeader("requeue", "true or false", requeue);
  return answer(frame, deliveries, requeue.toLowerCase() === "true" ? "nack" : "deadLetter");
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
