// A position in a store channel, for one subscriber or one group. It delivers from a page that it read from disk, or
// from the messages of the latest commits. Whatever it cannot keep in memory it reads again later, so a replay runs
// into live traffic with no gap and no repeat.

import type { StoreReceiver, StoreStart } from "../../broker/broker.ts";
import { defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ChannelActivity } from "../../broker/management/activity.ts";
import { type StoredMessage, sizeOf } from "../../broker/message.ts";
import { coalesced } from "../../broker/primitives/microtasks.ts";
import type { BufferAccount } from "../../broker/sharing/budget.ts";
import { RoundRobin } from "../../broker/sharing/round-robin.ts";
import type { Job, Slice } from "../../broker/sharing/scheduler.ts";
import type { BatchReader } from "../commit/batch.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import { decodeRows } from "../records.ts";
import type { Read, StorePage } from "../storage/storage.ts";

const PAGE_COUNT = 1024;
/** Pages start small and double, so that many subscribers that start together do not exhaust the read-ahead memory. */
const FIRST_PAGE_BYTES = 64 * 1024;
const LARGEST_PAGE_BYTES = 1024 * 1024;
/** How many commits' messages a cursor may keep while it waits for the scheduler. Later ones are read from disk. */
const MAX_LIVE_PAGES = 256;

/** Consecutive messages of a channel. The page of one commit is shared by all the channel's cursors. */
export class MessagePage {
  readonly messages: readonly StoredMessage[];
  /** The page covers every sequence up to this one, including any whose message has been deleted. */
  readonly through: number;
  /** True if the messages came straight from their senders. They may then keep whole socket buffers alive. */
  readonly isLive: boolean;
  /** The memory that the messages hold, in bytes. */
  readonly length: number = 0;

  constructor(messages: readonly StoredMessage[], through: number, isLive: boolean) {
    this.messages = messages;
    this.through = through;
    this.isLive = isLive;
    for (const message of messages) this.length += sizeOf(message);
  }
}

export class StoreCursor implements BatchReader<StorePage> {
  readonly members = new Set<StoreReceiver>();
  readonly #turns = new RoundRobin<StoreReceiver>((member) => Number(member.hasRoom()));
  readonly #channel: string;
  readonly #start: StoreStart;
  readonly #broker: EmbeddedBroker;
  readonly #activity: ChannelActivity;
  readonly #positioned = defer();
  readonly #account: BufferAccount;
  readonly #delivering: Job;
  /** How many puts, in the batch that finds the starting position, were sent before this subscription. */
  #sentEarlier: number;
  /** Every sequence up to this one has been delivered or skipped. Absent until the starting position is known. */
  #delivered: number | undefined;
  /** Until the first delivery, messages from before this date are skipped. */
  #notBefore: number;
  #lastSequence = 0;
  readonly #pages: MessagePage[] = [];
  /** The index, in the first page, of the next message to deliver. */
  #next = 0;
  #pageBytes = FIRST_PAGE_BYTES;
  readonly #deliverSoon = coalesced(() => this.#delivering.run());

  constructor(channel: string, start: StoreStart, broker: EmbeddedBroker, activity: ChannelActivity) {
    this.#channel = channel;
    this.#start = start;
    this.#broker = broker;
    this.#activity = activity;
    this.#notBefore = start.from === "time" ? start.time : 0;
    this.#account = broker.readAhead.open(() => this.#shed());
    this.#delivering = broker.options.scheduler.job((slice) => this.#deliver(slice));
    this.#sentEarlier = broker.committer.readAfterPuts(this);
  }

  get live(): Promise<void> {
    return this.#positioned.promise;
  }

  remove(member: StoreReceiver): boolean {
    this.#turns.leave(member);
    if (!this.members.delete(member)) return false;
    if (this.members.size > 0) return true;
    this.#dropPages();
    this.#account.close();
    return true;
  }

  resume(member: StoreReceiver): void {
    if (this.members.has(member)) this.#turns.join(member);
    if (this.#pages.length === 0) this.#readOn();
    else this.#deliverSoon();
  }

  /** Takes a commit's new messages. `isHeavy` is true if many cursors get them, so that delivery must wait its turn. */
  appended(page: MessagePage, isHeavy: boolean): void {
    const reached = this.#pages.at(-1)?.through ?? this.#delivered;
    const follows = reached !== undefined && page.through - page.messages.length <= reached;
    this.#lastSequence = page.through;
    if (follows && this.#pages.length < MAX_LIVE_PAGES) this.#add(page, isHeavy);
    else this.#readOn();
  }

  plan(): Read | undefined {
    const channel = this.#channel;
    if (this.#delivered === undefined) {
      const puts = this.#sentEarlier;
      // If this batch fails and the read is planned again, all puts of that later batch came after the subscription.
      this.#sentEarlier = 0;
      return { kind: "position", channel, start: this.#start, puts };
    }
    if (!this.#needsPage || this.#turns.room(1) === 0) return undefined;
    const maxBytes = Math.min(this.#pageBytes, this.#broker.readAhead.share.limit);
    this.#pageBytes = Math.min(2 * maxBytes, LARGEST_PAGE_BYTES);
    return { kind: "page", channel, after: this.#delivered, maxCount: PAGE_COUNT, maxBytes };
  }

  take({ rows, through, lastSequence }: StorePage): void {
    this.#lastSequence = lastSequence;
    if (this.#delivered !== undefined) {
      this.#add(new MessagePage(decodeRows(rows, this.#channel, 0), through, false), false);
      return;
    }
    this.#delivered = through;
    this.#positioned.resolve();
    if (through > lastSequence) for (const member of this.members) member.startsBeyondEnd?.();
    this.#readOn();
  }

  fail(error: BrokerError): void {
    this.#positioned.reject(error);
    for (const member of [...this.members]) member.fail(error);
  }

  /** A subscription with no starting position yet is refused. Any other waits until the disk works again. */
  commitFailed(error: BrokerError): void {
    if (this.#delivered === undefined) this.fail(error);
  }

  get #needsPage(): boolean {
    return this.#pages.length === 0 && this.#delivered !== undefined && this.#delivered < this.#lastSequence;
  }

  #readOn(): void {
    if (this.#needsPage && this.members.size > 0) this.#broker.committer.readInTurn(this);
  }

  #add(page: MessagePage, isHeavy: boolean): void {
    if (this.members.size === 0) return;
    this.#pages.push(page);
    this.#account.share(page);
    if (!page.isLive) this.#broker.readAhead.share.note(this, page.length);
    this.#delivering.run(isHeavy);
  }

  #deliver(slice: Slice): void {
    for (let page = this.#pages[0]; page; page = this.#pages[0]) {
      const message = page.messages[this.#next];
      if (!message) {
        this.#delivered = Math.max(this.#delivered as number, page.through);
        this.#dropPages(1);
      } else if (!slice.goesOn) {
        this.#delivering.run();
        return;
      } else if (!this.#offer(message)) {
        if (page.isLive) this.#dropPages();
        return;
      }
    }
    this.#readOn();
  }

  /** Delivers or skips the message. Returns false if it must wait, because no member has room. */
  #offer(message: StoredMessage): boolean {
    const isWanted = message.sequence > (this.#delivered as number) && message.timestamp >= this.#notBefore;
    const member = isWanted ? this.#turns.take() : undefined;
    if (isWanted && !member) return false;
    this.#next++;
    this.#delivered = Math.max(this.#delivered as number, message.sequence);
    if (!member) return true;
    this.#notBefore = 0;
    this.#activity.delivered++;
    member.deliver(message);
    return true;
  }

  /**
   * Gives up the pages, except a page from disk that is about to be delivered: one large message would be read for
   * ever.
   */
  #shed(): void {
    if (this.#pages[0]?.isLive === false && this.#turns.room(1) > 0) return;
    this.#dropPages();
    this.#readOn();
  }

  #dropPages(count = this.#pages.length): void {
    for (const page of this.#pages.splice(0, count)) this.#account.unshare(page);
    this.#broker.readAhead.share.note(this, 0);
    this.#next = 0;
  }
}
