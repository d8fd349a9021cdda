import { FairShare } from "./fair-share.ts";

const KIB = 1024;
const MIB = 1024 * KIB;
const TURNOVER_STEP_BYTES = 16 * MIB;
/** The most encoded output that may wait for one socket, give or take a frame. */
const MOST_OUTPUT_BYTES = 4 * MIB;

/** A holder counts as light if it has no more than the budget divided by this. */
const LIGHT_SHARE = 16;

/** The ways in which a holder can free memory when the budget is exceeded. */
export interface BufferOwner {
  /** How many bytes `shed` would free. The holder carries on after shedding. */
  readonly sheddableBytes?: number;
  shed?(): void;
  /** Ends the holder, which must drop all its memory. Its account is closed before this call. */
  evict?(): void;
}

interface SharedBuffer {
  /** In bytes. */
  readonly length: number;
}

/** One holder's share of a `BufferBudget`. */
export class BufferAccount {
  readonly holder: BufferOwner;
  inFlight = 0;
  readonly #budget: BufferBudget;
  #shared: SharedBuffer[] | undefined;
  #privateBytes = 0;
  #sharedBytes = 0;
  #open = true;

  constructor(budget: BufferBudget, holder: BufferOwner) {
    this.#budget = budget;
    this.holder = holder;
  }

  /** Private and shared bytes together. */
  get bytes(): number {
    return this.#privateBytes + this.#sharedBytes;
  }

  /**
   * States how many bytes this holder alone keeps in memory now. `inFlight` of them are on their way to the back end.
   * Evicting the holder would not free those, so they count last in choosing whom to evict.
   */
  update(bytes: number, inFlight = 0): void {
    if (!this.#open) return;
    this.inFlight = inFlight;
    const change = bytes - this.#privateBytes;
    this.#privateBytes = bytes;
    this.#budget.add(change);
  }

  /** Counts a large buffer that other holders may keep too. The budget counts such a buffer once. */
  share(body: SharedBuffer): void {
    if (!this.#open) return;
    this.#shared ??= [];
    this.#shared.push(body);
    this.#sharedBytes += body.length;
    this.#budget.countHolders(body, 1);
  }

  unshare(body: SharedBuffer): void {
    const index = this.#shared?.indexOf(body) ?? -1;
    if (index < 0) return;
    this.#shared?.splice(index, 1);
    this.#sharedBytes -= body.length;
    this.#budget.countHolders(body, -1);
  }

  /** Gives all the account's bytes back to the budget. Later calls of any method do nothing. */
  close(): void {
    this.update(0);
    for (const body of [...(this.#shared ?? [])]) this.unshare(body);
    this.#open = false;
    this.#budget.accounts.delete(this);
  }
}

/** A cap on the bytes that many holders keep together. Past the cap, the largest holders shed memory or are evicted. */
export class BufferBudget {
  readonly limit: number;
  readonly accounts = new Set<BufferAccount>();
  bytes = 0;
  readonly #onTurnover: () => void;
  #turnover = 0;
  readonly #holders = new Map<SharedBuffer, number>();
  #reliefDue = false;

  /** `onTurnover` is called each time that `TURNOVER_STEP_BYTES` have changed hands, so that it can collect garbage. */
  constructor(limit: number, onTurnover: () => void = () => {}) {
    this.limit = limit;
    this.#onTurnover = onTurnover;
  }

  open(holder: BufferOwner): BufferAccount {
    const account = new BufferAccount(this, holder);
    this.accounts.add(account);
    return account;
  }

  add(bytes: number): void {
    if (this.bytes + Math.max(bytes, 0) >= TURNOVER_STEP_BYTES) this.#turnover += Math.abs(bytes);
    this.bytes += bytes;
    if (this.#turnover >= TURNOVER_STEP_BYTES) {
      this.#turnover = 0;
      queueMicrotask(this.#onTurnover);
    }
    if (bytes <= 0 || this.bytes <= this.limit || this.#reliefDue) return;
    // Wait for a microtask, because the caller may be the holder that gets evicted.
    this.#reliefDue = true;
    queueMicrotask(() => this.#relieve());
  }

  countHolders(body: SharedBuffer, change: 1 | -1): void {
    const before = this.#holders.get(body) ?? 0;
    if (before + change === 0) this.#holders.delete(body);
    else this.#holders.set(body, before + change);
    if (before === 0 || before + change === 0) this.add(change * body.length);
  }

  /**
   * Frees memory until the budget is met, taking the largest holders first. Shedding has a head start, so that an
   * ordinary slow reader is evicted only after everyone has shed what they can.
   */
  #relieve(): void {
    const steps: { readonly weight: number; readonly account: BufferAccount; readonly evicts: boolean }[] = [];
    let allInFlight = 0;
    for (const account of this.accounts) {
      const { bytes, inFlight, holder } = account;
      allInFlight += inFlight;
      if (holder.sheddableBytes)
        steps.push({ weight: holder.sheddableBytes + 2 * MOST_OUTPUT_BYTES, account, evicts: false });
      if (holder.evict && bytes > 0) steps.push({ weight: bytes - inFlight, account, evicts: true });
    }
    steps.sort((a, b) => b.weight - a.weight || b.account.bytes - a.account.bytes);
    for (const { account, evicts } of steps) {
      if (this.bytes <= this.limit) break;
      // Bytes in flight will soon be freed, so a light holder is not evicted if the budget would be met without them.
      if (evicts && account.bytes <= this.limit / LIGHT_SHARE && this.bytes - allInFlight <= this.limit) continue;
      if (evicts) {
        allInFlight -= account.inFlight;
        account.close();
      }
      account.holder[evicts ? "evict" : "shed"]?.();
    }
    this.#reliefDue = false;
  }
}

/** The memory for all clients' buffers, with two pools whose equal shares set each client's backpressure. */
export class ClientBudget extends BufferBudget {
  /** Sends that the back end has not confirmed. The pool is small, because everyone's receipts wait behind them. */
  readonly unconfirmed = new FairShare(4 * MIB, 32 * KIB, 4 * MIB);
  /** Frames that are encoded and wait for a socket. */
  readonly output = new FairShare(this.limit / 16, 16 * KIB, MOST_OUTPUT_BYTES);
}
