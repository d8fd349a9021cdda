import type { Destination } from "../destination.ts";
import type { Outbox } from "../output/outbox.ts";
import type { Subscription } from "./subscription.ts";

const NONE: ReadonlySet<Subscription> = new Set();

/** One connection's subscriptions. */
export class SubscriptionTable {
  size = 0;
  readonly #byId = new Map<string, Subscription>();
  readonly #byChannel = new Map<string, Set<Subscription>>();
  #waitingForRoom: Set<Subscription> | undefined;

  withId(id: string): Subscription | undefined {
    return this.#byId.get(id);
  }

  at(pattern: Destination["pattern"], channel: string): ReadonlySet<Subscription> {
    return this.#byChannel.get(keyOf(pattern, channel)) ?? NONE;
  }

  all(): Subscription[] {
    return [...this.#byChannel.values()].flatMap((subscriptions) => [...subscriptions]);
  }

  add(subscription: Subscription): void {
    const key = keyOf(subscription.destination.pattern, subscription.destination.channel);
    this.#byChannel.set(key, (this.#byChannel.get(key) ?? new Set<Subscription>()).add(subscription));
    if (subscription.id !== undefined) this.#byId.set(subscription.id, subscription);
    this.size++;
  }

  remove(subscription: Subscription): void {
    const key = keyOf(subscription.destination.pattern, subscription.destination.channel);
    const siblings = this.#byChannel.get(key);
    siblings?.delete(subscription);
    if (siblings?.size === 0) this.#byChannel.delete(key);
    if (subscription.id !== undefined) this.#byId.delete(subscription.id);
    this.#waitingForRoom?.delete(subscription);
    this.size--;
    subscription.close();
  }

  waitForRoom(subscription: Subscription): void {
    this.#waitingForRoom ??= new Set();
    this.#waitingForRoom.add(subscription);
  }

  /** Resumes waiting subscriptions in turn; one that fills the outbox again goes to the back. */
  offerRoom(outbox: Outbox): void {
    if (!this.#waitingForRoom?.size) return;
    for (const subscription of this.#waitingForRoom) {
      if (!outbox.hasRoom()) return;
      this.#waitingForRoom.delete(subscription);
      subscription.resume();
    }
  }
}

function keyOf(pattern: string, channel: string): string {
  return `${pattern} ${channel}`;
}
