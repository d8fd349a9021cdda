// A place in a store channel, for one subscriber or one group. It keeps no messages: what finds no room is left on disk
// and read again, so replay runs into live traffic with no gap and no repeat.
import type { ChannelActivity } from "../broker/activity.ts";
import type { StoreReceiver, StoreStart } from "../broker/broker.ts";
import { defer } from "../broker/confirmation.ts";
import type { BrokerError } from "../broker/errors.ts";
import type { StoredMessage } from "../broker/message.ts";
import { Turns } from "../broker/turns.ts";
import type { BatchReader } from "./batch.ts";
import type { Committer } from "./committer.ts";
import { decodeRows } from "./records.ts";
import type { Read, StorePage } from "./storage/storage.ts";

const PAGE_COUNT = 1024;
const PAGE_BYTES = 1024 * 1024;

export class StoreCursor implements BatchReader<StorePage> {
  readonly members = new Set<StoreReceiver>();
  readonly #turns = new Turns<StoreReceiver>((member) => Number(member.hasRoom()));
  readonly #channel: string;
  readonly #start: StoreStart;
  readonly #committer: Committer;
  readonly #activity: ChannelActivity;
  readonly #positioned = defer();
  /** The messages in the next batch that were sent before this subscription. */
  #sentEarlier: number;
  /** Everything up to here is delivered or skipped. */
  #delivered: number | undefined;
  #lastSequence = 0;

  constructor(channel: string, start: StoreStart, committer: Committer, activity: ChannelActivity) {
    this.#channel = channel;
    this.#start = start;
    this.#committer = committer;
    this.#activity = activity;
    this.#sentEarlier = committer.readAfterPuts(this);
  }

  get live(): Promise<void> {
    return this.#positioned.promise;
  }

  remove(member: StoreReceiver): boolean {
    this.#turns.leave(member);
    return this.members.delete(member);
  }

  resume(member?: StoreReceiver): void {
    if (member && this.members.has(member)) this.#turns.join(member);
    if (this.#delivered !== undefined && this.#delivered < this.#lastSequence) this.#committer.read(this);
  }

  /** Messages that were just committed, with no gap between them. */
  appended(messages: readonly StoredMessage[]): void {
    const first = messages[0]?.sequence ?? 0;
    this.#lastSequence = first + messages.length - 1;
    if (this.#delivered !== undefined && first <= this.#delivered + 1) this.#offer(messages);
    else this.resume();
  }

  plan(): Read | undefined {
    const channel = this.#channel;
    if (this.#delivered === undefined) {
      const puts = this.#sentEarlier;
      // If this batch fails, all of the next one comes later.
      this.#sentEarlier = 0;
      return { kind: "position", channel, start: this.#start, puts };
    }
    if (this.#delivered >= this.#lastSequence || this.#turns.room(1) === 0) return undefined;
    return { kind: "page", channel, after: this.#delivered, maxCount: PAGE_COUNT, maxBytes: PAGE_BYTES };
  }

  take(page: StorePage): void {
    this.#lastSequence = page.lastSequence;
    if (this.#delivered === undefined) this.#positioned.resolve();
    else if (!this.#offer(decodeRows(page.rows, this.#channel, 0))) return;
    this.#delivered = Math.max(this.#delivered ?? 0, page.through);
    this.resume();
  }

  fail(error: BrokerError): void {
    this.#positioned.reject(error);
    for (const member of [...this.members]) member.fail(error);
  }

  /** Only a subscription that is not live yet is refused; the rest wait for the disk. */
  commitFailed(error: BrokerError): void {
    if (this.#delivered === undefined) this.fail(error);
  }

  /** Returns whether there was room for all. */
  #offer(messages: readonly StoredMessage[]): boolean {
    const notBefore = this.#start.from === "time" ? this.#start.time : 0;
    for (const message of messages) {
      if (message.sequence <= (this.#delivered as number)) continue;
      if (message.timestamp >= notBefore) {
        const member = this.#turns.take();
        if (!member) return false;
        this.#activity.delivered++;
        member.deliver(message);
      }
      this.#delivered = message.sequence;
    }
    return true;
  }
}
