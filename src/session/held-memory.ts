import type { BufferAccount } from "../broker/budget.ts";
import { LARGE_BODY_BYTES, type Message, sizeOf } from "../broker/message.ts";

/** The memory of a connection's events that wait for room and its requests in flight. */
export class HeldMemory {
  /** Without the large bodies, which the budget counts once for all who hold them. */
  privateBytes = 0;
  readonly #account: BufferAccount;
  readonly #onChange: () => void;

  constructor(account: BufferAccount, onChange: () => void) {
    this.#account = account;
    this.#onChange = onChange;
  }

  get overdrawn(): boolean {
    return this.#account.overdrawn;
  }

  add(bytes: number): void {
    this.privateBytes += bytes;
    this.#onChange();
  }

  keep(message: Message): void {
    if (isLarge(message)) this.#account.share(message.body);
    this.add(privateBytesOf(message));
  }

  release(message: Message): void {
    if (isLarge(message)) this.#account.unshare(message.body);
    this.add(-privateBytesOf(message));
  }
}

function isLarge({ body }: Message): boolean {
  return body.length >= LARGE_BODY_BYTES;
}

function privateBytesOf(message: Message): number {
  return sizeOf(message) - (isLarge(message) ? message.body.length : 0);
}
