import type { Command } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import type { SessionContext } from "../context.ts";
import { ProtocolError, refuseTransaction } from "../errors.ts";
import { usesTransactions } from "../foreign-features.ts";
import type { Effect } from "../receipts.ts";
import { ack, nack } from "./acknowledge.ts";
import { send } from "./send.ts";
import { subscribe, unsubscribe } from "./subscribe.ts";
import type { Transaction } from "./transactions.ts";

interface CommandHandler {
  /** The operation under which the metrics count the frame. */
  readonly operation: Operation | undefined;
  /** Throws to refuse the frame. */
  handle(frame: RawFrame, context: SessionContext): Effect | undefined;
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
  handle: (frame: RawFrame, context: SessionContext, transaction?: Transaction) => Effect | undefined,
): CommandHandler["handle"] {
  return (frame, context) => {
    const name = frame.get("transaction");
    return handle(frame, context, name ? context.transactions.named(name) : undefined);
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
  DISCONNECT: { operation: "disconnect", handle: (_frame, context) => context.close() },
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

export function handlerOf(frame: RawFrame, { services }: SessionContext): CommandHandler {
  return !services.settings.transactions && usesTransactions(frame) ? noTransactions : HANDLERS[frame.command];
}
