import type { Slice } from "../../broker/sharing/scheduler.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { Operation } from "../../telemetry/telemetry.ts";
import type { SessionContext } from "../context.ts";
import { explain } from "../errors.ts";
import { Postponed } from "../postponed.ts";
import { FailureImpact } from "../receipts.ts";
import { handlerOf } from "./handlers.ts";

/** Carries out frames from `first` on, for as long as the slice lasts. Returns where the next one starts. */
export function dispatch(frames: readonly RawFrame[], first: number, slice: Slice, context: SessionContext): number {
  const { session, traffic } = context;
  const { clock, telemetry, foreignFeatures, headerNames } = context.services;
  const { receipts } = session;
  const startedAt = clock.elapsed();
  // Timing every frame would cost more than handling it, so one of each kind in a turn is the sample.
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
        // The frame ended its own connection part-way. It gets no RECEIPT, and what it has opened since must go.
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
