import type { Slice } from "../../broker/sharing/scheduler.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { PlainCommand } from "../../profiles/commands.ts";
import { Postponed } from "../../profiles/postponed.ts";
import { receiptOf } from "../../profiles/reading/reader.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import type { SessionContext } from "../context.ts";
import { explain } from "../errors.ts";
import { type Effect, FailureImpact } from "../receipts.ts";
import { answer } from "./acknowledge.ts";
import { send } from "./send.ts";
import { subscribe, unsubscribe } from "./subscribe.ts";

/** The operation under which the metrics count a frame. */
const OPERATIONS: Readonly<Partial<Record<RawFrame["command"], Operation>>> = {
  SEND: "send",
  ACK: "ack",
  NACK: "nack",
  SUBSCRIBE: "subscribe",
  UNSUBSCRIBE: "unsubscribe",
  DISCONNECT: "disconnect",
};

/** Throws to refuse the frame. */
function handle(command: PlainCommand, context: SessionContext, receipt: string | undefined): Effect | undefined {
  switch (command.kind) {
    case "send":
      return send(command, context, receipt);
    case "answer":
      return answer(command, context);
    case "subscribe":
      return subscribe(command, context, receipt);
    case "unsubscribe":
      return unsubscribe(command, context);
    case "disconnect":
      return context.close();
    default:
      return context.transactions[command.kind](command.transaction, receipt !== undefined);
  }
}

/** Carries out frames from the index `first` on, while the slice lasts. Returns the index of the next frame. */
export function dispatch(frames: readonly RawFrame[], first: number, slice: Slice, context: SessionContext): number {
  const { session, traffic, reader } = context;
  const { clock, telemetry } = context.services;
  const { receipts } = session;
  const { operations } = telemetry.counters;
  const startedAt = clock.elapsed();
  // Timing every frame would cost more than handling it, so only the first frame of each operation in a slice is timed.
  const timed: Operation[] = [];
  let next = first;
  while (next < frames.length && !session.closing && !session.isBehind && slice.goesOn) {
    const frame = frames[next] as RawFrame;
    next++;
    const operation = OPERATIONS[frame.command];
    const receiptId = receiptOf(frame);
    try {
      const command = reader.read(frame);
      const effect = handle(command, context, receiptId);
      context.lookedUp = undefined;
      if (session.closing) {
        // The session began to close during this frame. The frame gets no RECEIPT, and whatever its handler opened
        // after that point has to be closed too.
        context.close();
        break;
      }
      receipts.add(effect, receiptId, operation === "disconnect");
      // A transaction's SENDs count at its COMMIT.
      if (operation && (command.kind !== "send" || command.transaction === undefined))
        receipts.count(operations[operation], effect);
      for (let left = effect?.sends ?? 0; left > 0; left--) receipts.count(operations.send, effect);
      if (effect?.pausesReading) session.pauseReading();
    } catch (cause) {
      if (cause instanceof Postponed) {
        receipts.add({ confirmations: [cause.until], impact: FailureImpact.subscription });
        session.pauseReading();
        return next - 1;
      }
      const error = explain(cause, telemetry.log, context.client.id);
      if (operation) {
        operations[operation].error++;
        context.client.auditError(operation, error);
      }
      session.fail(error, receiptId);
      break;
    }
    if (!operation) continue;
    if (operation !== timed[0] && !timed.includes(operation)) {
      timed.push(operation);
      receipts.afterwards(() => telemetry.observe(operation, (clock.elapsed() - startedAt) / 1000));
    }
    if (operation === "send") traffic.messagesIn++;
    else if (operation === "disconnect") session.disconnect();
  }
  return next;
}
