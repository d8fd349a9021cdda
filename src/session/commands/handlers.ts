import type { Command } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/raw-frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import { ProtocolError, refuseTransaction } from "../errors.ts";
import type { Effect, Receipts } from "../receipts.ts";
import { Requests } from "../requests.ts";
import { Deliveries } from "../subscriptions/deliveries.ts";
import type { Subscriber } from "../subscriptions/subscription.ts";
import { SubscriptionTable } from "../subscriptions/table.ts";
import { type AckScope, ack, nack } from "./acknowledge.ts";
import { type SendScope, send } from "./send.ts";
import { type SubscribeScope, subscribe, unsubscribe, unsubscribeAll } from "./subscribe.ts";

/** What frames act on. Each handler names only the part that it needs. */
export type Scope = SendScope & AckScope & SubscribeScope;

export function openScope(subscriber: Subscriber, receipts: Receipts): Scope {
  const { services, client } = subscriber;
  const subscriptions = new SubscriptionTable();
  const requests = new Requests(subscriber, subscriptions, receipts);
  return { services, client, subscriber, subscriptions, deliveries: new Deliveries(subscriber), requests };
}

interface Handler {
  /** What the metrics count it as. */
  readonly operation: Operation | undefined;
  /** For the scheduler: its work, as so many bytes of output. The broker adds what it does. */
  readonly cost: number;
  /** Throws to refuse the frame. */
  handle(frame: RawFrame, scope: Scope): Effect | undefined;
}

const transaction: Handler = {
  operation: undefined,
  cost: 0,
  handle(_frame, { client }) {
    client.noteForeign({ kind: "transaction" });
    throw refuseTransaction();
  },
};

const secondConnect: Handler = {
  operation: undefined,
  cost: 0,
  handle() {
    throw new ProtocolError("malformed frame", "This connection has already sent its CONNECT.");
  },
};

const serverFrame: Handler = {
  operation: undefined,
  cost: 0,
  handle({ command }) {
    throw new ProtocolError("malformed frame", `Only a server sends ${command}.`);
  },
};

const HANDLERS: Readonly<Record<Command, Handler>> = {
  SEND: { operation: "send", cost: 512, handle: send },
  ACK: { operation: "ack", cost: 512, handle: ack },
  NACK: { operation: "nack", cost: 2048, handle: nack },
  SUBSCRIBE: { operation: "subscribe", cost: 8192, handle: subscribe },
  UNSUBSCRIBE: { operation: "unsubscribe", cost: 4096, handle: unsubscribe },
  DISCONNECT: { operation: "disconnect", cost: 0, handle: (_frame, scope) => unsubscribeAll(scope) },
  BEGIN: transaction,
  COMMIT: transaction,
  ABORT: transaction,
  CONNECT: secondConnect,
  STOMP: secondConnect,
  CONNECTED: serverFrame,
  MESSAGE: serverFrame,
  RECEIPT: serverFrame,
  ERROR: serverFrame,
};

export function handlerOf(frame: RawFrame): Handler {
  return frame.value("transaction") ? transaction : HANDLERS[frame.command];
}
