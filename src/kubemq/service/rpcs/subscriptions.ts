// What subscriptions to events, the store and requests have in common.
import type { Subscribe } from "../../../../gen/kubemq_pb.ts";
import type { BrokerSubscription } from "../../../broker/broker.ts";
import type { Pattern } from "../../../broker/message.ts";
import { subscriptionBytesOf } from "../../../broker/sharing/costs.ts";
import type { GrpcFrame } from "../../framing.ts";
import type { ServerCall } from "../calls/call.ts";
import type { MethodContext } from "../calls/methods.ts";
import type { SubscriptionRow } from "../traffic.ts";
import { checkChannel, checkGroup } from "../validation.ts";

/**
 * A subscriber with this much unread output misses further events or requests. The check comes before a message is
 * added, so a larger message can still be delivered.
 */
const MAX_BEHIND_BYTES = 16 * 1024 * 1024;

export function isTooFarBehind(call: ServerCall): boolean {
  return call.writer.waitingBytes >= MAX_BEHIND_BYTES;
}

export function deliver({ call, scheduler }: MethodContext, message: GrpcFrame): void {
  for (const piece of message) scheduler.outputBytes += piece.length;
  call.peer.traffic.countOut();
  call.writer.add(message);
}

/** Keeps what `subscribe` opens for as long as the call lasts. The response headers tell the client that it is live. */
export async function serveSubscription(
  request: Subscribe,
  pattern: Pattern,
  { call, caller }: MethodContext,
  subscribe: (row: SubscriptionRow) => BrokerSubscription,
): Promise<void> {
  try {
    caller.goesBy(request.ClientID);
    checkChannel(request.Channel, pattern !== "store");
    checkGroup(request.Group);
    caller.require("read", pattern, request.Channel);
    const { traffic } = call.peer;
    const row = caller.list(pattern, request.Channel);
    call.onStop(() => traffic.rows.delete(row));
    call.holdUntilStop(subscriptionBytesOf(pattern, request.Channel));
    const subscription = subscribe(row);
    call.onStop(() => subscription.close());
    await subscription.live;
    call.writer.sendHeaders();
  } catch (error) {
    caller.auditRefusal("subscription.error", pattern, request.Channel, error);
    throw error;
  }
}
