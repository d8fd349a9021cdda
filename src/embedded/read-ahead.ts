import { type BufferAccount, BufferBudget } from "../broker/sharing/budget.ts";
import { FairShare } from "../broker/sharing/fair-share.ts";

const KIB = 1024;
const MIB = 1024 * KIB;

/**
 * The memory for messages that queues and store cursors have read and not yet delivered. Half of it is divided equally
 * among them. A reader that filled up before others came may hold more than its share, until the whole memory runs out.
 */
export class ReadAhead {
  readonly share: FairShare;
  readonly #budget: BufferBudget;

  constructor(totalBytes: number) {
    this.#budget = new BufferBudget(totalBytes);
    this.share = new FairShare(totalBytes / 2, 64 * KIB, 4 * MIB);
  }

  /**
   * Opens a reader's account. When memory runs out, `shed` asks the reader to drop its messages and read them later.
   */
  open(shed: () => void): BufferAccount {
    const account = this.#budget.open({
      get sheddableBytes(): number {
        return account.bytes;
      },
      shed,
    });
    return account;
  }
}
