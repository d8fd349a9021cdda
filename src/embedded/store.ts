import type { ActivityLog } from "../broker/activity.ts";
import type { PacedSubscription, StoreReceiver, StoreStart } from "../broker/broker.ts";
import type { Committer } from "./committer.ts";
import type { Target } from "./outgoing.ts";
import { asStored } from "./records.ts";
import { StoreCursor } from "./store-cursor.ts";

/** The event store's subscribers. A group's place lasts as long as it has a member. */
export class Store {
  readonly #committer: Committer;
  readonly #activity: ActivityLog;
  /** By channel, then by group name, or by receiver for one that is in no group. */
  readonly #cursors = new Map<string, Map<string | StoreReceiver, StoreCursor>>();

  constructor(committer: Committer, activity: ActivityLog) {
    this.#committer = committer;
    this.#activity = activity;
  }

  hasSubscribers(channel: string): boolean {
    return this.#cursors.has(channel);
  }

  subscribe(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription {
    const activity = this.#activity.of("store", channel);
    const cursors = this.#cursors.get(channel) ?? new Map<string | StoreReceiver, StoreCursor>();
    const key = group || receiver;
    const cursor = cursors.get(key) ?? new StoreCursor(channel, start, this.#committer, activity);
    this.#cursors.set(channel, cursors.set(key, cursor));
    cursor.members.push(receiver);
    activity.consumers++;
    cursor.resume();
    return {
      live: cursor.live,
      resume: () => cursor.resume(),
      close: () => {
        const index = cursor.members.indexOf(receiver);
        if (index < 0) return;
        cursor.members.splice(index, 1);
        activity.consumers--;
        if (cursor.members.length === 0) cursors.delete(key);
        if (cursors.size === 0) this.#cursors.delete(channel);
      },
    };
  }

  appended({ channel, sent }: Target, firstSequence: number, timestamp: number): void {
    const cursors = this.#cursors.get(channel);
    if (!cursors) return;
    const messages = sent.map(({ message, policy }, index) =>
      asStored(message, policy, firstSequence + index, timestamp),
    );
    for (const cursor of cursors.values()) cursor.appended(messages);
  }
}
