// What subscriptions to events, the store and requests have in common.
import type { Subscribe } from "../../../gen/kubemq_pb.ts";
import type { Subscription } from "../../broker/broker.ts";
import type { Pattern } from "../../broker/message.ts";
import type { Frame } from "../framing.ts";
import type { Call } from "./call.ts";
import type { Context } from "./methods.ts";
import type { Listing } from "./tally.ts";
import { checkChannel, checkGroup } from "./validation.ts";

/** Past this, a subscriber to events or requests misses them. One larger message may pass alone. */
const MAX_BEHIND_BYTES = 16 * 1024 * 1024;

export function isTooFarBehind(call: Call): boolean {
  return call.outbox.waitingBytes >= MAX_BEHIND_BYTES;
}

export function deliver(call: Call, message: Frame): void {
  call.peer.tally.countOut();
  call.outbox.add(message);
}

/** Keeps what `subscribe` opens for as long as the call lasts. The response headers tell the client that it is live. */
export async function serveSubscription(
  request: Subscribe,
  pattern: Pattern,
  { call, caller }: Context,
  subscribe: (listing: Listing) => Subscription,
): Promise<void> {
  try {
    caller.goesBy(request.ClientID);
    checkChannel(request.Channel, pattern !== "store");
    checkGroup(request.Group);
    caller.require("read", pattern, request.Channel);
    const { tally } = call.peer;
    const listing = tally.list(pattern, request.Channel);
    call.onStop(() => tally.listings.delete(listing));
    const subscription = subscribe(listing);
    call.onStop(() => subscription.close());
    await subscription.live;
    call.outbox.sendHeaders();
  } catch (error) {
    caller.auditRefusal("subscription.error", pattern, request.Channel, error);
    throw error;
  }
}
