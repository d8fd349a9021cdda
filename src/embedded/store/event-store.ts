import type { PacedSubscription, StoreReceiver, StoreStart } from "../../broker/broker.ts";
import type { BrokerError } from "../../broker/errors.ts";
import { WIDE_AUDIENCE } from "../../broker/sharing/scheduler.ts";
import type { ChannelPuts } from "../commit/batch.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import { asStored } from "../records.ts";
import { MessagePage, StoreCursor } from "./cursor.ts";

/** The event store's subscribers. A group keeps its position only for as long as it has a member. */
export class EventStore {
  readonly #broker: EmbeddedBroker;
  /** By channel, then by group name, or by receiver for one that is in no group. */
  readonly #cursors = new Map<string, Map<string | StoreReceiver, StoreCursor>>();

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  hasSubscribers(channel: string): boolean {
    return this.#cursors.has(channel);
  }

  subscribe(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription {
    const activity = this.#broker.activity.of("store", channel);
    const cursors = this.#cursors.get(channel) ?? new Map<string | StoreReceiver, StoreCursor>();
    const key = group || receiver;
    const cursor = cursors.get(key) ?? new StoreCursor(channel, start, this.#broker, activity);
    this.#cursors.set(channel, cursors.set(key, cursor));
    cursor.members.add(receiver);
    activity.consumers++;
    cursor.resume(receiver);
    return {
      live: cursor.live,
      resume: () => cursor.resume(receiver),
      close: () => {
        if (!cursor.remove(receiver)) return;
        activity.consumers--;
        if (cursor.members.size === 0) cursors.delete(key);
        if (cursors.size === 0) this.#cursors.delete(channel);
      },
    };
  }

  appended({ channel, puts }: ChannelPuts, timestamp: number): void {
    const cursors = this.#cursors.get(channel);
    if (!cursors) return;
    const kept = puts.filter(({ sequence }) => sequence > 0);
    const messages = kept.map((put) => asStored(put, timestamp));
    const page = new MessagePage(messages, kept.at(-1)?.sequence ?? 0, true);
    if (messages.length > 0) for (const cursor of cursors.values()) cursor.appended(page, cursors.size > WIDE_AUDIENCE);
  }

  /** Fails every subscriber. After a commit of unknown outcome, a cursor could miss messages that the commit stored. */
  failAll(error: BrokerError): void {
    for (const cursor of [...this.#cursors.values()].flatMap((cursors) => [...cursors.values()])) cursor.fail(error);
  }
}
