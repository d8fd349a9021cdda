import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { fits, type QueueLength, type QueueSettings } from "../../broker/queues/rules.ts";

const MAX_QUEUES = 10_000;

/**
 * The committed lengths of queues that refuse messages when full. The storage has the last word on a message that may
 * not fit; this spares the senders of all the others from waiting for it.
 */
export class QueueLengths {
  readonly #known = new BoundedMap<string, QueueLength>(MAX_QUEUES);

  note(channel: string, length: QueueLength): void {
    this.#known.set(channel, length);
  }

  clear(): void {
    this.#known.clear();
  }

  surelyFits(channel: string, settings: QueueSettings, unwritten: QueueLength, bytes: number): boolean {
    const known = this.#known.get(channel);
    return (
      known !== undefined && fits(settings, known.count + unwritten.count + 1, known.bytes + unwritten.bytes + bytes)
    );
  }
}
