import type { Slice } from "../../broker/sharing/scheduler.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import type { SessionContext } from "../context.ts";
import { explain } from "../errors.ts";
import { Postponed } from "../postponed.ts";
import { FailureImpact } from "../receipts.ts";
import { handlerOf } from "./handlers.ts";

/** Carries out frames from the index `first` on, while the slice lasts. Returns the index of the next frame. */
export function dispatch(frames: readonly RawFrame[], first: number, slice: Slice, context: SessionContext): number {
  const { session, traffic } = context;
  const { clock, telemetry, foreignFeatures, headerNames } = context.services;
  const { receipts } = session;
  const startedAt = clock.elapsed();
  // Timing every frame would cost more than handling it, so only the first frame of each operation in a slice is timed.
  const timed: Operation[] = [];
  let next = first;
  while (next < frames.length && !session.closing && !session.isBehind && slice.goesOn) {
    const frame = frames[next] as RawFrame;
    next++;
    const { operation, handle } = handlerOf(frame, context);
    const receiptId = frame.get("receipt");
    try {
      const effect = handle(frame, context);
      context.lookedUp = undefined;
      if (session.closing) {
        // The session began to close during this frame. The frame gets no RECEIPT, and whatever its handler opened
        // after that point has to be closed too.
        context.close();
        break;
      }
      receipts.add(effect, receiptId, operation === "disconnect");
      if (effect?.pausesReading) session.pauseReading();
    } catch (cause) {
      if (cause instanceof Postponed) {
        receipts.add({ confirmations: [cause.until], impact: FailureImpact.subscription });
        session.pauseReading();
        return next - 1;
      }
      const error = explain(cause, telemetry.log, context.client.id);
      if (operation) context.client.countError(operation, error);
      foreignFeatures.noteInRefused(context.client, frame, frame.watchedNames(headerNames));
      session.fail(error, receiptId);
      break;
    }
    if (!operation) continue;
    telemetry.counters.operations[operation].success++;
    if (!timed.includes(operation)) {
      timed.push(operation);
      receipts.afterwards(() => telemetry.observe(operation, (clock.elapsed() - startedAt) / 1000));
    }
    if (operation === "send") traffic.messagesIn++;
    else if (operation === "disconnect") session.disconnect();
  }
  return next;
}
