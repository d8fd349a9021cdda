import type { QueueReceiver } from "../../../broker/broker.ts";

const MAX_REMEMBERED_REFUSALS = 4096;

export interface Consumer {
  readonly receiver: QueueReceiver;
  /** Leases that it has not ended. */
  held: number;
}

/** The local consumers of one queue, and whose turn it is. */
export class Consumers {
  readonly all = new Set<Consumer>();
  /** Those not known to be out of credit, next in turn first. */
  readonly #ready = new Set<Consumer>();
  /** Who last put back the message with this id. */
  readonly #refusals = new Map<string, Consumer>();

  add(receiver: QueueReceiver): Consumer {
    const consumer = { receiver, held: 0 };
    this.all.add(consumer);
    this.#ready.add(consumer);
    return consumer;
  }

  remove(consumer: Consumer): boolean {
    this.#ready.delete(consumer);
    return this.all.delete(consumer);
  }

  resume(consumer: Consumer): void {
    if (this.all.has(consumer)) this.#ready.add(consumer);
  }

  /** Their credit together, counted no further than `enough`. */
  credit(enough: number): number {
    let total = 0;
    for (const consumer of this.#ready) {
      total += this.#creditOf(consumer);
      if (total >= enough) return enough;
    }
    return total;
  }

  /** Whether one of them has nothing to work on. */
  get anyStarved(): boolean {
    for (const consumer of this.#ready) if (consumer.held === 0 && this.#creditOf(consumer) > 0) return true;
    return false;
  }

  /** Takes the turn of the next with credit, passing over the one that refused this message if another can have it. */
  takeTurn(messageId: string): Consumer | undefined {
    const refuser = this.#refusals.get(messageId);
    let chosen: Consumer | undefined;
    for (const consumer of this.#ready) {
      if (this.#creditOf(consumer) === 0) continue;
      chosen = consumer;
      if (consumer !== refuser) break;
    }
    if (!chosen) return undefined;
    if (refuser) this.#refusals.delete(messageId);
    if (this.#ready.size > 1 && this.#ready.delete(chosen)) this.#ready.add(chosen);
    return chosen;
  }

  noteRefusal(messageId: string, consumer: Consumer): void {
    // A message that another gateway takes is never heard of again.
    if (this.#refusals.size >= MAX_REMEMBERED_REFUSALS) this.#refusals.clear();
    this.#refusals.set(messageId, consumer);
  }

  #creditOf(consumer: Consumer): number {
    const credit = Math.max(consumer.receiver.credit(), 0);
    if (credit === 0) this.#ready.delete(consumer);
    return credit;
  }
}
