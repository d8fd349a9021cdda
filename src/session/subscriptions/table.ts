import type { Confirmation } from "../../broker/confirmation.ts";
import { SmallSet } from "../../broker/primitives/small-set.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import type { Subscription } from "./subscription.ts";

type Subscriptions = Omit<SmallSet<Subscription>, "add" | "delete">;

const NONE: Subscriptions = new SmallSet();

/** One connection's subscriptions. */
export class SubscriptionTable {
  size = 0;
  /** Whether the connection has ever had a plain topic subscription with an `ack` mode other than auto. */
  acknowledgesEvents = false;
  /** Several subscriptions can have one id, such as those of a SUBSCRIBE with a list of destinations. */
  readonly #byId = new Map<string, SmallSet<Subscription>>();
  readonly #byChannel = new Map<string, SmallSet<Subscription>>();

  withId(id: string): Subscriptions {
    return this.#byId.get(id) ?? NONE;
  }

  at(pattern: Destination["pattern"], channel: string): Subscriptions {
    return this.#byChannel.get(keyOf(pattern, channel)) ?? NONE;
  }

  all(): Subscription[] {
    return [...this.#byChannel.values()].flatMap((subscriptions) => [...subscriptions]);
  }

  add(subscription: Subscription): void {
    const key = keyOf(subscription.destination.pattern, subscription.destination.channel);
    addTo(this.#byChannel, key, subscription);
    if (subscription.id !== undefined) addTo(this.#byId, subscription.id, subscription);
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
    removeFrom(this.#byChannel, key, subscription);
    this.#freeId(subscription);
    this.size--;
    return subscription.close();
  }

  removeEach(subscriptions: readonly Subscription[]): Confirmation[] {
    return subscriptions.flatMap((subscription) => this.remove(subscription));
  }

  #freeId(subscription: Subscription): void {
    if (subscription.id !== undefined) removeFrom(this.#byId, subscription.id, subscription);
  }
}

function addTo(index: Map<string, SmallSet<Subscription>>, key: string, subscription: Subscription): void {
  index.set(key, (index.get(key) ?? new SmallSet<Subscription>()).add(subscription));
}

function removeFrom(index: Map<string, SmallSet<Subscription>>, key: string, subscription: Subscription): void {
  if (index.get(key)?.delete(subscription) && index.get(key)?.size === 0) index.delete(key);
}

function keyOf(pattern: string, channel: string): string {
  return `${pattern} ${channel}`;
}
