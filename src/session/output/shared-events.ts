import { detached, LARGE_BODY_BYTES, type Message, sizeOf } from "../../broker/message.ts";
import { memoizeLast } from "../../broker/primitives/microtasks.ts";
import type { BufferAccount } from "../../broker/sharing/budget.ts";

/** Roughly what the server's own headers add to a MESSAGE. */
const HEAD_BYTES = 80;

/** An event that waits in outboxes. It is in memory once, however many connections it waits for. */
export class SharedEvent {
  readonly message: Message;
  /** About the size of its frame. */
  readonly frameBytes: number;
  holders = 0;

  constructor(message: Message) {
    const { channel, metadata, tags, body } = message;
    this.message = detached(message);
    this.frameBytes = HEAD_BYTES + channel.length + metadata.length + tags.bytes.length + body.length;
  }
}

/** The waiting events of all connections, and their one account in the budget. */
export class SharedEvents {
  readonly #account: BufferAccount;
  #bytes = 0;
  readonly of = memoizeLast((original: Message) => new SharedEvent(original));

  constructor(account: BufferAccount) {
    this.#account = account;
  }

  hold(event: SharedEvent): void {
    if (event.holders++ === 0) this.#count(event.message, 1);
  }

  release(event: SharedEvent): void {
    if (--event.holders === 0) this.#count(event.message, -1);
  }

  #count(message: Message, change: 1 | -1): void {
    const { body } = message;
    // Outboxes may have borrowed a large body too. Counting it as shared makes the budget count it once.
    const isLarge = body.length >= LARGE_BODY_BYTES;
    if (isLarge) this.#account[change > 0 ? "share" : "unshare"](body);
    this.#bytes += change * (sizeOf(message) - (isLarge ? body.length : 0));
    this.#account.update(this.#bytes);
  }
}
