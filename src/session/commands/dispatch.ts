import type { Command, Frame } from "../../codec/frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import { ProtocolError } from "../errors.ts";
import type { Link } from "../link.ts";
import { ack, nack } from "./acknowledge.ts";
import { send } from "./send.ts";
import { subscribe, unsubscribe } from "./subscribe.ts";

export interface Handler {
  /** What the metrics count it as. */
  readonly operation?: Operation;
  handle(link: Link, frame: Frame): void;
}

export function refuseTransaction(): ProtocolError {
  return new ProtocolError(
    "transactions not supported",
    "Send without BEGIN, COMMIT, ABORT or a transaction header, and ask for receipts instead.",
  );
}

const transaction: Handler = {
  handle(link) {
    link.noteForeign({ kind: "transaction" });
    throw refuseTransaction();
  },
};

const secondConnect: Handler = {
  handle() {
    throw new ProtocolError("malformed frame", "This connection has already sent its CONNECT.");
  },
};

const serverFrame: Handler = {
  handle(_link, { command }) {
    throw new ProtocolError("malformed frame", `Only a server sends ${command}.`);
  },
};

const HANDLERS: Readonly<Record<Command, Handler>> = {
  SEND: { operation: "send", handle: send },
  ACK: { operation: "ack", handle: ack },
  NACK: { operation: "nack", handle: nack },
  SUBSCRIBE: { operation: "subscribe", handle: subscribe },
  UNSUBSCRIBE: { operation: "unsubscribe", handle: unsubscribe },
  DISCONNECT: { operation: "disconnect", handle: (link) => link.close() },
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

/** For any frame after the handshake. */
export function handlerFor({ command, headers }: Frame): Handler {
  return headers.get("transaction") ? transaction : HANDLERS[command];
}
