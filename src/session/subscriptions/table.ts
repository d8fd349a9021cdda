import type { Confirmation } from "../../broker/confirmation.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import type { Subscription } from "./subscription.ts";

const NONE: ReadonlySet<Subscription> = new Set();

/** One connection's subscriptions. */
export class SubscriptionTable {
  size = 0;
  /** Whether the connection has ever had a plain topic subscription with an `ack` mode other than auto. */
  acknowledgesEvents = false;
  /** A SUBSCRIBE with a list of destinations makes several subscriptions with one id. */
  readonly #byId = new Map<string, readonly Subscription[]>();
  readonly #byChannel = new Map<string, Set<Subscription>>();

  withId(id: string): readonly Subscription[] {
    return this.#byId.get(id) ?? [];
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
    if (subscription.id !== undefined) this.#byId.set(subscription.id, [...this.withId(subscription.id), subscription]);
    this.acknowledgesEvents ||=
      subscription.hasEvents && subscription.destination.pattern === "events" && subscription.ack !== "auto";
    this.size++;
  }

  /** Frees the subscription's id at once, and removes the subscription when its deliveries are settled. */
  drain(subscription: Subscription): void {
    this.#freeId(subscription);
    subscription.drain(() => this.remove(subscription));
  }

  /** Removes and closes the subscription. Returns the confirmations of putting its unsettled deliveries back. */
  remove(subscription: Subscription): Confirmation[] {
    const key = keyOf(subscription.destination.pattern, subscription.destination.channel);
    const siblings = this.#byChannel.get(key);
    siblings?.delete(subscription);
    if (siblings?.size === 0) this.#byChannel.delete(key);
    this.#freeId(subscription);
    this.size--;
    return subscription.close();
  }

  removeEach(subscriptions: readonly Subscription[]): Confirmation[] {
    return subscriptions.flatMap((subscription) => this.remove(subscription));
  }

  #freeId(subscription: Subscription): void {
    const { id } = subscription;
    if (id === undefined) return;
    const others = this.withId(id).filter((each) => each !== subscription);
    if (others.length > 0) this.#byId.set(id, others);
    else this.#byId.delete(id);
  }
}

function keyOf(pattern: string, channel: string): string {
  return `${pattern} ${channel}`;
}
