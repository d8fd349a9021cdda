import { formatAddress } from "../../access/addresses.ts";
import type { Address } from "../../access/listener.ts";
import type { BufferAccount, BufferBudget } from "../../broker/budget.ts";

/** How much a client may send on one stream beyond what we have read. */
export const STREAM_WINDOW_BYTES = 1024 * 1024;

/** Why the server is ending a connection's calls. */
export type Farewell = "shutdown" | "over budget" | "no login" | "lost";

export interface OpenCall {
  dismiss(reason: Farewell): void;
}

let peers = 0;

/** One client connection. Its calls share one account in the buffer budget. */
export class Peer {
  readonly id = `grpc-${++peers}`;
  readonly address: Address;
  readonly account: BufferAccount;
  readonly calls = new Set<OpenCall>();
  /** Aborted with the farewell, so that a password check gives up its place in line. */
  readonly gone = new AbortController();
  /** The common name of a verified client certificate. */
  certificateName: string | undefined;
  hasLoggedIn = false;
  /** Once set, no further call starts. */
  farewell: Farewell | undefined;
  #heldBytes = 0;

  constructor(address: Address, budget: BufferBudget, evict: () => void) {
    this.address = address;
    this.account = budget.open({ evict });
  }

  /** Names it in the log, in the same words as a STOMP connection. A proxy's calls each have their own `client`. */
  logFields(client = this.address): Record<string, string> {
    return { transport: "grpc", connection: this.id, remote_addr: formatAddress(client) };
  }

  /** A negative count gives bytes back. */
  charge(bytes: number): void {
    this.#heldBytes += bytes;
    this.account.update(this.#heldBytes);
  }

  dismiss(reason: Farewell): void {
    this.farewell ??= reason;
    for (const call of [...this.calls]) call.dismiss(reason);
    this.gone.abort();
  }
}
