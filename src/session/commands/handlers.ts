import type { Command } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import { ProtocolError, refuseTransaction } from "../errors.ts";
import { usesTransactions } from "../foreign-features.ts";
import type { Effect, Receipts } from "../receipts.ts";
import { Requests } from "../rpc/requests.ts";
import { Deliveries } from "../subscriptions/queue/deliveries.ts";
import type { SessionContext } from "../subscriptions/subscription.ts";
import { SubscriptionTable } from "../subscriptions/table.ts";
import { type AckScope, ack, nack } from "./acknowledge.ts";
import { type SendScope, send } from "./send.ts";
import { subscribe, unsubscribe, unsubscribeAll } from "./subscribe.ts";
import { type Transaction, Transactions } from "./transactions.ts";

/** What frames act on. Each handler names only the part that it needs. */
export type HandlerScope = SendScope & AckScope & { readonly transactions: Transactions };

export function openScope(context: SessionContext, receipts: Receipts): HandlerScope {
  const { services, client } = context;
  const subscriptions = new SubscriptionTable();
  const requests = new Requests(context, subscriptions, receipts);
  const [deliveries, transactions] = [new Deliveries(context), new Transactions(context)];
  return { services, client, context, subscriptions, deliveries, requests, transactions };
}

/** Drops what is not committed, puts unsettled deliveries back, and removes what was the connection's own. */
export function closeScope(scope: HandlerScope): Effect {
  scope.transactions.abortAll();
  const effect = unsubscribeAll(scope);
  scope.responses?.close();
  scope.context.temporaries.close();
  return effect;
}

interface CommandHandler {
  /** What the metrics count it as. */
  readonly operation: Operation | undefined;
  /** Throws to refuse the frame. */
  handle(frame: RawFrame, scope: HandlerScope): Effect | undefined;
}

const noTransactions: CommandHandler = {
  operation: undefined,
  handle(_frame, { services }) {
    throw refuseTransaction(services.settings);
  },
};

function transactionCommand(verb: "begin" | "commit" | "abort"): CommandHandler {
  return {
    operation: undefined,
    handle(frame, { transactions }) {
      const name = frame.get("transaction");
      if (!name) throw new ProtocolError("invalid transaction", `${frame.command} needs a transaction header.`);
      return transactions[verb](name, frame.find("receipt") !== undefined);
    },
  };
}

function transacted(
  handle: (frame: RawFrame, scope: HandlerScope, transaction?: Transaction) => Effect | undefined,
): CommandHandler["handle"] {
  return (frame, scope) => {
    const name = frame.get("transaction");
    return handle(frame, scope, name ? scope.transactions.named(name) : undefined);
  };
}

const secondConnect: CommandHandler = {
  operation: undefined,
  handle() {
    throw new ProtocolError("malformed frame", "This connection has already sent its CONNECT.");
  },
};

const serverFrame: CommandHandler = {
  operation: undefined,
  handle({ command }) {
    throw new ProtocolError("malformed frame", `Only a server sends ${command}.`);
  },
};

const HANDLERS: Readonly<Record<Command, CommandHandler>> = {
  SEND: { operation: "send", handle: transacted(send) },
  ACK: { operation: "ack", handle: transacted(ack) },
  NACK: { operation: "nack", handle: transacted(nack) },
  SUBSCRIBE: { operation: "subscribe", handle: subscribe },
  UNSUBSCRIBE: { operation: "unsubscribe", handle: unsubscribe },
  DISCONNECT: { operation: "disconnect", handle: (_frame, scope) => closeScope(scope) },
  BEGIN: transactionCommand("begin"),
  COMMIT: transactionCommand("commit"),
  ABORT: transactionCommand("abort"),
  CONNECT: secondConnect,
  STOMP: secondConnect,
  CONNECTED: serverFrame,
  MESSAGE: serverFrame,
  RECEIPT: serverFrame,
  ERROR: serverFrame,
};

export function handlerOf(frame: RawFrame, { services }: HandlerScope): CommandHandler {
  return !services.settings.transactions && usesTransactions(frame) ? noTransactions : HANDLERS[frame.command];
}
