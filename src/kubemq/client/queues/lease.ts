import type { Lease } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { deadLetterChannelOf, originOfDeadLetters, type QueuedMessage } from "../../../broker/message.ts";
import { KUBEMQ_MAX_DELIVERIES } from "../wire.ts";
import type { Consumer } from "./consumers.ts";
import type { Transaction, Verdict } from "./transaction.ts";

/** What a lease needs of its queue. */
export interface Lessor {
  readonly maxDeliveries: number;
  noteEnded(lease: KubemqLease, verdict: Verdict): void;
  noteDeadLetter(): void;
}

export class KubemqLease implements Lease {
  readonly transaction: Transaction;
  readonly consumer: Consumer;
  /** Without its body and tags. */
  readonly message: Pick<QueuedMessage, "channel" | "id" | "sequence" | "deliveries" | "policy">;
  readonly #lessor: Lessor;
  #ended = false;

  constructor(lessor: Lessor, transaction: Transaction, consumer: Consumer, message: QueuedMessage) {
    const { channel, id, sequence, deliveries, policy } = message;
    this.#lessor = lessor;
    this.transaction = transaction;
    this.consumer = consumer;
    this.message = { channel, id, sequence, deliveries, policy };
  }

  ack(): Confirmation {
    return this.#end("ack");
  }

  nack(): Confirmation {
    const { channel, deliveries, policy } = this.message;
    // KubeMQ discards a message on its last NAck, so that one is never sent.
    const kubemqLimit = policy.maxDeliveries ?? KUBEMQ_MAX_DELIVERIES;
    if (originOfDeadLetters(channel) !== undefined) {
      return this.#end(deliveries < kubemqLimit ? "nack" : { moveTo: channel });
    }
    const limit = policy.maxDeliveries ?? Math.min(this.#lessor.maxDeliveries, kubemqLimit);
    return deliveries < limit ? this.#end("nack") : this.deadLetter();
  }

  release(): Confirmation {
    return this.#end("return");
  }

  deadLetter(): Confirmation {
    const { channel, policy } = this.message;
    if (originOfDeadLetters(channel) !== undefined) return this.nack();
    const moved = this.moveTo(policy.deadLetterChannel ?? deadLetterChannelOf(channel));
    moved?.then(
      () => this.#lessor.noteDeadLetter(),
      () => {},
    );
    return moved;
  }

  moveTo(channel: string): Confirmation {
    return this.#end({ moveTo: channel });
  }

  #end(verdict: Verdict): Confirmation {
    if (this.#ended) return undefined;
    this.#ended = true;
    this.#lessor.noteEnded(this, verdict);
    return this.transaction.decide(this.message.sequence, verdict);
  }
}
