import type { Lease } from "../broker/broker.ts";
import { deadLetterChannelOf, originOfDeadLetters, type QueuedMessage, type QueuePolicy } from "../broker/message.ts";
import type { Consumer, Queue } from "./queue.ts";

/** Each method tells the disk first and the queue second, since the queue's last lease makes it give up its claim. */
export class QueueLease implements Lease {
  readonly #queue: Queue;
  readonly #consumer: Consumer;
  readonly #sequence: number;
  readonly #deliveries: number;
  readonly #bytes: number;
  readonly #policy: QueuePolicy;

  constructor(queue: Queue, message: QueuedMessage, consumer: Consumer) {
    this.#queue = queue;
    this.#consumer = consumer;
    this.#sequence = message.sequence;
    this.#deliveries = message.deliveries;
    this.#bytes = message.body.length;
    this.#policy = message.policy;
  }

  ack(): Promise<void> {
    const queue = this.#queue;
    const confirmed = queue.services.committer.remove(queue.channel, this.#sequence, this.#bytes);
    queue.endLease(this.#sequence, false);
    return confirmed;
  }

  nack(): Promise<void> {
    const limit = this.#policy.maxDeliveries || this.#queue.services.maxDeliveries;
    return this.#deliveries >= limit ? this.deadLetter() : this.#putBack();
  }

  release(): undefined {
    this.#queue.endLease(this.#sequence, true);
  }

  deadLetter(): Promise<void> {
    const { channel, services } = this.#queue;
    if (originOfDeadLetters(channel) !== undefined) return this.#putBack();
    services.counters.deadLettered++;
    return this.#move(this.#policy.deadLetterChannel || deadLetterChannelOf(channel), true);
  }

  moveTo(channel: string): Promise<void> {
    return this.#move(channel, false);
  }

  #putBack(): Promise<void> {
    const queue = this.#queue;
    const sequence = this.#sequence;
    const confirmed = queue.services.committer.settle({
      kind: "count",
      channel: queue.channel,
      sequence,
      deliveries: this.#deliveries,
    });
    queue.endLease(sequence, true, this.#consumer);
    return confirmed;
  }

  #move(to: string, dead: boolean): Promise<void> {
    const queue = this.#queue;
    const confirmed = queue.services.committer.settle({
      kind: "move",
      channel: queue.channel,
      sequence: this.#sequence,
      to,
      dead,
    });
    queue.endLease(this.#sequence, false);
    return confirmed;
  }
}
