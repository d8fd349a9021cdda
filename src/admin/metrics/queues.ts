import { isTemporary } from "../../broker/channel.ts";
import type { ChannelInfo } from "../../broker/management.ts";
import type { AdminOptions } from "../options.ts";
import type { Metric, Sample } from "./text-format.ts";

/** How many temporary queues may come before the last one that is shown. */
const MAX_PASSED_OVER = 1000;

/** Of the deepest `limit` queues. Temporary ones are left out, as each new name would be new series. */
export async function queueMetrics({ broker, clock }: AdminOptions, limit: number): Promise<Metric[]> {
  const query = { pattern: "queues", order: "depth", offset: 0, limit: limit + MAX_PASSED_OVER } as const;
  const { channels, total } = await broker.channels.list(query);
  const lasting = channels.filter(({ name }) => !isTemporary(name));
  const queues = lasting.slice(0, limit);
  const omitted = total - channels.length + lasting.length - queues.length;
  const each = (figure: (queue: ChannelInfo) => number | null): Sample[] =>
    queues.map((queue) => ({ labels: { queue: queue.name }, value: figure(queue) }));
  const ageOf = ({ oldestTimestamp, depth }: ChannelInfo): number | null => {
    if (oldestTimestamp === null) return depth === 0 ? 0 : null;
    return Math.max(clock.now() - oldestTimestamp, 0) / 1000;
  };
  // biome-ignore format: one metric to a line reads as a table
  return [
    ["kubemq_stomp_queue_messages", "gauge", "Messages that wait or are unsettled", each((queue) => queue.depth)],
    ["kubemq_stomp_queue_bytes", "gauge", "The size of those messages", each((queue) => queue.bytes)],
    ["kubemq_stomp_queue_delayed_messages", "gauge", "Messages whose delay has not ended", each((queue) => queue.delayed)],
    ["kubemq_stomp_queue_unsettled_messages", "gauge", "Messages that consumers hold", each((queue) => queue.unsettled)],
    ["kubemq_stomp_queue_oldest_age_seconds", "gauge", "The age of the oldest message; 0 if there is none", each(ageOf)],
    ["kubemq_stomp_queue_consumers", "gauge", "Consumers, of any protocol", each((queue) => queue.consumers)],
    ["kubemq_stomp_queue_paused", "gauge", "1 while an operator has it paused", each((queue) => Number(queue.isPaused === true))],
    ["kubemq_stomp_queue_messages_in_total", "counter", "Messages sent to the queue", each((queue) => queue.sent)],
    ["kubemq_stomp_queue_messages_out_total", "counter", "Deliveries, repeats included", each((queue) => queue.delivered)],
    ["kubemq_stomp_queue_expired_total", "counter", "Messages that expired undelivered", each((queue) => queue.expired)],
    ["kubemq_stomp_omitted_queues", "gauge", "Queues that the limit left out", omitted],
  ];
}
