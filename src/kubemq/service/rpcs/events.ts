import {
  type Event,
  EventReceiveSchema,
  ResultSchema,
  Subscribe_EventsStoreType as StartType,
  type Subscribe,
  Subscribe_SubscribeType as SubscribeType,
} from "../../../../gen/kubemq_pb.ts";
import type { BrokerSubscription, StoreStart } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import type { Message } from "../../../broker/message.ts";
import { memoizeLast } from "../../../broker/primitives/microtasks.ts";
import { encode, type GrpcFrame } from "../../framing.ts";
import { NANOSECONDS_PER_MS } from "../../protocol.ts";
import type { MethodContext, StreamHandler } from "../calls/methods.ts";
import { contentOf, idOf, messageOf, nanosecondsOf } from "../convert.ts";
import { errorFields, kubemqError } from "../errors.ts";
import type { SubscriptionRow } from "../traffic.ts";
import { checkBody, checkChannel } from "../validation.ts";
import { deliver, isTooFarBehind, serveSubscription } from "./subscriptions.ts";

export async function sendEvent(event: Event, context: MethodContext): Promise<{ EventID: string; Sent: true }> {
  const EventID = event.EventID || crypto.randomUUID();
  try {
    await publish(event, EventID, context);
    return { EventID, Sent: true };
  } catch (error) {
    auditRefusal(event, error, context);
    throw error;
  }
}

/** A plain event is answered only if it fails. A store event is always answered, once it is on disk. */
export function sendEventsStream(context: MethodContext): StreamHandler<Event> {
  const { writer } = context.call;
  const refuse = (event: Event, error: unknown): undefined => {
    auditRefusal(event, error, context);
    writer.add(encode(ResultSchema, { EventID: event.EventID, Error: errorFields(error).Error }));
  };
  return {
    receive(event) {
      const EventID = event.EventID || crypto.randomUUID();
      try {
        return publish(event, EventID, context)?.then(
          () => void (event.Store && writer.add(encode(ResultSchema, { EventID, Sent: true }))),
          (error) => refuse(event, error),
        );
      } catch (error) {
        return refuse(event, error);
      }
    },
  };
}

export async function subscribeToEvents(request: Subscribe, context: MethodContext): Promise<void> {
  const type = request.SubscribeTypeData;
  if (type === SubscribeType.Events)
    return serveSubscription(request, "events", context, (row) => follow(request, context, row));
  if (type === SubscribeType.EventsStore)
    return serveSubscription(request, "store", context, () => replay(request, context));
  throw kubemqError(207);
}

function publish(event: Event, id: string, { broker, call, caller, settings }: MethodContext): Confirmation {
  caller.goesBy(event.ClientID);
  checkChannel(event.Channel);
  checkBody(event.Body, settings.maxBodySize);
  caller.require("write", event.Store ? "store" : "events", event.Channel);
  const message = messageOf(event, id, caller);
  const inFlight = broker.send({ pattern: event.Store ? "store" : "events", message });
  // The call counts the request itself, but not the copies that bound queues collect. Our caller reports a failure.
  if (inFlight && !event.Store)
    call.waitFor(
      inFlight.confirmation.catch(() => {}),
      inFlight.bytes,
    );
  if (!inFlight) call.peer.traffic.countIn();
  inFlight?.confirmation.then(
    () => call.peer.traffic.countIn(),
    () => {},
  );
  return inFlight?.confirmation;
}

function auditRefusal(event: Event, error: unknown, { caller }: MethodContext): void {
  caller.auditRefusal("publish.error", event.Store ? "store" : "events", event.Channel, error);
}

function follow(
  { Channel, Group, EventsStoreTypeData }: Subscribe,
  context: MethodContext,
  row: SubscriptionRow,
): BrokerSubscription {
  const { broker, call, caller } = context;
  if (EventsStoreTypeData !== StartType.EventsStoreTypeUndefined) throw kubemqError(118);
  return broker.subscribeToEvents(Channel, Group, {
    deliver(message) {
      if (!caller.may("read", "events", message.channel)) return false;
      if (isTooFarBehind(call)) caller.noteDroppedEvent(row);
      else deliver(context, frameOf(message));
      return true;
    },
    fail: (error) => call.fail(error),
  });
}

function replay(request: Subscribe, context: MethodContext): BrokerSubscription {
  const { broker, call, caller, clock } = context;
  const { Channel, Group } = request;
  const subscription = broker.subscribeToStore(Channel, Group, startOf(request, clock.now()), {
    hasRoom() {
      if (caller.may("read", "store", Channel)) return call.hasRoom;
      // A reload took the right away. Skipping would leave a gap, so the subscription ends, outside the broker's loop.
      queueMicrotask(() => call.fail(kubemqError(412)));
      return false;
    },
    deliver(message) {
      const position = { Timestamp: nanosecondsOf(message.timestamp), Sequence: BigInt(message.sequence) };
      deliver(
        context,
        encode(EventReceiveSchema, { EventID: idOf(message), Channel, ...contentOf(message), ...position }),
      );
    },
    fail: (error) => call.fail(error),
  });
  call.onRoom = () => subscription.resume();
  return subscription;
}

function startOf({ EventsStoreTypeData: type, EventsStoreTypeValue: value }: Subscribe, now: number): StoreStart {
  switch (type) {
    case StartType.StartNewOnly:
      return { from: "new" };
    case StartType.StartFromFirst:
      return { from: "first" };
    case StartType.StartFromLast:
      return { from: "last" };
    case StartType.StartAtSequence:
      if (value <= 0n) throw kubemqError(112);
      return { from: "sequence", sequence: Math.min(Number(value), Number.MAX_SAFE_INTEGER), orNew: true };
    case StartType.StartAtTime:
      if (value <= 0n) throw kubemqError(113);
      return { from: "time", time: millisecondsOf(value) };
    case StartType.StartAtTimeDelta:
      if (value <= 0n) throw kubemqError(114);
      return { from: "time", time: Math.max(now - Number(value) * 1000, 0) };
    default:
      throw kubemqError(111);
  }
}

/** KubeMQ means nanoseconds, but its Python SDK sends seconds and its JavaScript one milliseconds. */
function millisecondsOf(time: bigint): number {
  if (time < 10n ** 11n) return Number(time) * 1000;
  return Number(time < 10n ** 14n ? time : time / NANOSECONDS_PER_MS);
}

/** An event's subscribers share one encoding, and one id if it had none. */
const frameOf = memoizeLast((message: Message): GrpcFrame => {
  const EventID = message.id ?? crypto.randomUUID();
  return encode(EventReceiveSchema, { EventID, Channel: message.channel, ...contentOf(message) });
});
