const TURNOVER_STEP_BYTES = 16 * 1024 * 1024;

/** One connection's share of the `BufferBudget`. */
export interface BufferAccount {
  /** Private and shared bytes together. */
  readonly bytes: number;
  /** The budget is exceeded, and someone is about to be evicted. */
  readonly overdrawn: boolean;
  /**
   * States how many bytes this holder alone keeps in memory now. `passing` of them are on their way to the back end;
   * evicting it would not free those, so they count last in choosing who goes.
   */
  update(bytes: number, passing?: number): void;
  /** Counts a large body that other holders may keep too; the budget counts it once. */
  share(body: Uint8Array): void;
  unshare(body: Uint8Array): void;
  /** Gives everything back. Later calls do nothing. */
  close(): void;
}

class Account implements BufferAccount {
  readonly evict: () => void;
  passing = 0;
  readonly #ledger: Ledger;
  #shared: Uint8Array[] | undefined;
  #privateBytes = 0;
  #sharedBytes = 0;
  #open = true;

  constructor(ledger: Ledger, evict: () => void) {
    this.#ledger = ledger;
    this.evict = evict;
  }

  get bytes(): number {
    return this.#privateBytes + this.#sharedBytes;
  }

  get overdrawn(): boolean {
    return this.#ledger.evictionDue;
  }

  update(bytes: number, passing = 0): void {
    if (!this.#open) return;
    this.passing = passing;
    const change = bytes - this.#privateBytes;
    this.#privateBytes = bytes;
    this.#ledger.add(change);
  }

  share(body: Uint8Array): void {
    if (!this.#open) return;
    this.#shared ??= [];
    this.#shared.push(body);
    this.#sharedBytes += body.length;
    this.#ledger.countHolders(body, 1);
  }

  unshare(body: Uint8Array): void {
    const index = this.#shared?.indexOf(body) ?? -1;
    if (index < 0) return;
    this.#shared?.splice(index, 1);
    this.#sharedBytes -= body.length;
    this.#ledger.countHolders(body, -1);
  }

  close(): void {
    this.update(0);
    for (const body of [...(this.#shared ?? [])]) this.unshare(body);
    this.#open = false;
    this.#ledger.accounts.delete(this);
  }
}

class Ledger {
  readonly accounts = new Set<Account>();
  total = 0;
  readonly #limit: number;
  readonly #onTurnover: () => void;
  #turnover = 0;
  readonly #holders = new Map<Uint8Array, number>();
  evictionDue = false;

  constructor(limit: number, onTurnover: () => void) {
    this.#limit = limit;
    this.#onTurnover = onTurnover;
  }

  add(bytes: number): void {
    if (this.total + Math.max(bytes, 0) >= TURNOVER_STEP_BYTES) this.#turnover += Math.abs(bytes);
    this.total += bytes;
    if (this.#turnover >= TURNOVER_STEP_BYTES) {
      this.#turnover = 0;
      queueMicrotask(this.#onTurnover);
    }
    if (this.total <= this.#limit || this.evictionDue) return;
    // Not from inside the caller, which may be the one to go.
    this.evictionDue = true;
    queueMicrotask(() => this.#evictLargest());
  }

  countHolders(body: Uint8Array, change: 1 | -1): void {
    const before = this.#holders.get(body) ?? 0;
    if (before + change === 0) this.#holders.delete(body);
    else this.#holders.set(body, before + change);
    if (before === 0 || before + change === 0) this.add(change * body.length);
  }

  #evictLargest(): void {
    const largestFirst = (a: Account, b: Account): number =>
      b.bytes - b.passing - (a.bytes - a.passing) || b.bytes - a.bytes;
    for (const account of [...this.accounts].sort(largestFirst)) {
      if (this.total <= this.#limit) break;
      account.close();
      account.evict();
    }
    this.evictionDue = false;
  }
}

/** The cap on bytes buffered for all clients together. Past it, whoever holds most is evicted. */
export class BufferBudget {
  readonly limit: number;
  readonly #ledger: Ledger;

  /** `onTurnover` is told whenever much memory has been taken or given back. */
  constructor(limit: number, onTurnover: () => void = () => {}) {
    this.limit = limit;
    this.#ledger = new Ledger(limit, onTurnover);
  }

  get bytes(): number {
    return this.#ledger.total;
  }

  /** `evict` must drop what the holder keeps. Its account is closed by then. */
  open(evict: () => void): BufferAccount {
    const account = new Account(this.#ledger, evict);
    this.#ledger.accounts.add(account);
    return account;
  }
}
