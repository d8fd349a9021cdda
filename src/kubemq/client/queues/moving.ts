import { QueuesDownstreamRequestType } from "../../../../gen/kubemq_pb.ts";
import { refusalIn, unavailable } from "../failures.ts";
import type { KubemqLink } from "../link/link.ts";
import { queuedOf } from "../wire.ts";
import { DownstreamClient } from "./downstream.ts";

const BATCH = 64;

/**
 * Moves the `depth` messages of a queue to `to`, or without it each to the queue that it died in. One that has no such
 * queue goes to the end of its own.
 */
export async function moveAll(
  link: KubemqLink,
  channel: string,
  depth: number | undefined,
  to: string | undefined,
): Promise<{ count: number; skipped: number }> {
  const stream = new DownstreamClient(link);
  // Messages that fail again come back to the tail, so stop at those that came after the start.
  const startedAt = link.clock.now();
  let [taken, skipped] = [0, 0];
  try {
    for (let more = depth !== 0; more; ) {
      const { TransactionId, Messages } = await stream.get(channel, Math.min(BATCH, (depth ?? Infinity) - taken));
      const messages = Messages.map((wire) => queuedOf(wire, channel, 0));
      const last = messages.at(-1);
      if (!last) break;
      const byTarget = new Map<string, bigint[]>();
      for (const { death, sequence } of messages) {
        const target = to ?? death?.origin ?? channel;
        if ((to ?? death) === undefined) skipped++;
        byTarget.set(target, [...(byTarget.get(target) ?? []), BigInt(sequence)]);
      }
      // ReQueueAll would shuffle them.
      const RequestTypeData = QueuesDownstreamRequestType.ReQueueRange;
      await stream.settle(
        TransactionId,
        Array.from(byTarget, ([ReQueueChannel, SequenceRange]) => ({ RequestTypeData, ReQueueChannel, SequenceRange })),
      );
      taken += messages.length;
      more = depth === undefined ? last.timestamp < startedAt : taken < depth;
    }
    return { count: taken - skipped, skipped };
  } catch (error) {
    throw refusalIn(error) ?? unavailable(error);
  } finally {
    stream.close();
  }
}
