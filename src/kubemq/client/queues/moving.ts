import { QueuesDownstreamRequestType as Type } from "../../../../gen/kubemq_pb.ts";
import { inHostOf } from "../../../broker/channel.ts";
import type { MessageAction } from "../../../broker/management/channel-manager.ts";
import { BoundedMap } from "../../../broker/primitives/bounded-map.ts";
import { refusalIn, unavailable } from "../failures.ts";
import type { KubemqLink } from "../link/link.ts";
import { queuedOf } from "../wire.ts";
import { DownstreamClient, type DownstreamRequest } from "./downstream.ts";

const BATCH = 64;
const MAX_REMEMBERED = 64 * BATCH;
/** After this many batches in a row with nothing but repeats, KubeMQ is taken to be failing. */
const MAX_FRUITLESS_BATCHES = 10;

/**
 * Discards or moves the `depth` messages of a queue, but none beyond the sequence `through`. For "move back", a message
 * with no queue of origin goes to the end of this queue, and counts as skipped.
 */
export async function takeAll(
  link: KubemqLink,
  channel: string,
  depth: number | undefined,
  action: MessageAction,
  through = Number.POSITIVE_INFINITY,
): Promise<{ count: number; skipped: number }> {
  let stream = new DownstreamClient(link);
  // Moved messages may fail again and return here. So if the depth is unknown, stop at one newer than the start.
  const startedAt = link.clock.now();
  // A busy KubeMQ may hand out again what has just been settled. Counting that twice would end the work too early.
  const seen = new BoundedMap<number, true>(MAX_REMEMBERED);
  let [taken, skipped, fruitless] = [0, 0, 0];
  try {
    for (let more = depth !== 0; more; ) {
      if (stream.isWorn) {
        stream.close();
        stream = new DownstreamClient(link);
      }
      const { TransactionId, Messages } = await stream.get(channel, Math.min(BATCH, (depth ?? Infinity) - taken));
      const fetched = Messages.map((wire) => queuedOf(wire, channel, 0));
      const last = fetched.at(-1);
      if (!last) break;
      const messages = fetched.filter(({ sequence }) => sequence <= through);
      const fresh = messages.filter(({ sequence }) => !seen.has(sequence));
      for (const { sequence } of fresh) seen.set(sequence, true);
      fruitless = fresh.length > 0 ? 0 : fruitless + 1;
      if (fruitless > MAX_FRUITLESS_BATCHES) throw new Error("KubeMQ keeps handing out messages that were settled");
      if (action.kind === "move back") skipped += fresh.filter(({ death }) => !death).length;
      const byTarget = new Map<string, bigint[]>();
      for (const { death, sequence } of messages) {
        const target = action.kind === "move" ? action.to : inHostOf(channel, death?.origin ?? channel);
        byTarget.set(target, [...(byTarget.get(target) ?? []), BigInt(sequence)]);
      }
      // The messages are named by sequence, because ReQueueAll would not keep their order.
      const requests = Array.from(
        byTarget,
        ([ReQueueChannel, SequenceRange]): DownstreamRequest =>
          action.kind === "discard"
            ? { RequestTypeData: Type.AckRange, SequenceRange }
            : { RequestTypeData: Type.ReQueueRange, ReQueueChannel, SequenceRange },
      );
      // Closing the transaction returns the messages beyond `through` to their places, with no delivery counted.
      const hasPassedBound = messages.length < fetched.length;
      if (hasPassedBound) requests.push({ RequestTypeData: Type.CloseByClient });
      await stream.settle(TransactionId, requests);
      taken += fresh.length;
      more =
        !hasPassedBound &&
        last.sequence !== through &&
        (depth === undefined ? last.timestamp < startedAt : taken < depth);
    }
    return { count: taken - skipped, skipped };
  } catch (error) {
    throw refusalIn(error) ?? unavailable(error);
  } finally {
    stream.close();
  }
}
