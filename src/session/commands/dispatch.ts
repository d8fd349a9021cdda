import type { Command, Frame } from "../../codec/frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import { explain, ProtocolError } from "../errors.ts";
import type { Link } from "../link.ts";
import { ack, nack } from "./acknowledge.ts";
import { send } from "./send.ts";
import { subscribe, unsubscribe } from "./subscribe.ts";

interface Handler {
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

/** Carries out the frames of one read, after the handshake, until one of them ends the connection. */
export function dispatch(link: Link, frames: readonly Frame[]): void {
  const { host, receipts, counters } = link;
  const { clock, telemetry } = link.services;
  const readAt = clock.elapsed();
  // Timing every frame would cost more than handling it, so one of each kind in a read is the sample.
  const timed: Operation[] = [];
  for (const frame of frames) {
    if (host.closing) return;
    const { operation, handle } = frame.headers.get("transaction") ? transaction : HANDLERS[frame.command];
    const receiptId = frame.headers.get("receipt");
    receipts.current = receiptId;
    try {
      handle(link, frame);
    } catch (cause) {
      receipts.abandonFrame();
      const error = explain(cause, telemetry.log, link.client.id);
      if (operation) link.countError(operation, error);
      host.fail(error, receiptId);
      return;
    }
    receipts.endFrame(operation === "disconnect");
    if (!operation) continue;
    counters.operations[operation].success++;
    if (!timed.includes(operation)) {
      timed.push(operation);
      receipts.afterwards(() => telemetry.observe(operation, (clock.elapsed() - readAt) / 1000));
    }
    if (operation === "disconnect") host.disconnect();
  }
}
