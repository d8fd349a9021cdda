import type { Lease } from "../../../broker/broker.ts";
import type { Cancel } from "../../../broker/clock.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { TIMED_OUT } from "../../../broker/queues/disposition.ts";
import type { MethodContext } from "../calls/methods.ts";
import type { GrpcPeer } from "../peer.ts";
import type { DeliveryEnding } from "../traffic.ts";
import type { LeasedMessage, QueueReader } from "./reader.ts";

/** The memory that the budget counts for a lease. This limits how many messages a client can leave unsettled. */
const LEASE_BYTES = 256;

/** All streams' open transactions, by id. Python's SDK receives on one stream and settles on another. */
export type DownstreamTransactions = Map<string, DownstreamTransaction>;

/** The unsettled messages of one Get. It closes when none is left, or with the stream that opened it. */
export class DownstreamTransaction {
  readonly id = crypto.randomUUID();
  readonly owner: string;
  readonly #leases: Map<bigint, Lease>;
  readonly #peer: GrpcPeer;
  readonly #open: DownstreamTransactions;
  readonly #reader: QueueReader;
  readonly #forget: Cancel;
  readonly #cancelTimeout: Cancel | undefined;

  /** `taken` must not be empty, and the call must not have stopped. */
  constructor(
    taken: readonly LeasedMessage[],
    reader: QueueReader,
    { broker, call, caller, clock }: MethodContext,
    open: DownstreamTransactions,
  ) {
    this.owner = caller.scope;
    this.#leases = new Map(taken.map(({ message, lease }) => [BigInt(message.sequence), lease]));
    this.#peer = call.peer;
    this.#open = open.set(this.id, this);
    this.#peer.charge(taken.length * LEASE_BYTES);
    this.#forget = call.onStop(() => this.settle(this.sequences, (lease) => lease.release(), "returned"));
    this.#reader = reader;
    // As on KubeMQ, a transaction has no time limit, unless the queue's rule sets `ackTimeoutMs`.
    const { ackTimeoutMs } = broker.queueRules.of(reader.channel);
    reader.noteHeld(taken.length, ackTimeoutMs);
    if (ackTimeoutMs)
      this.#cancelTimeout = clock.after(ackTimeoutMs, () =>
        this.settle(this.sequences, (lease) => lease.nack(TIMED_OUT), "timed out"),
      );
  }

  get sequences(): bigint[] {
    return [...this.#leases.keys()];
  }

  /** Ends the leases of `sequences`. Skips any that the transaction lacks, and returns the first such as `unknown`. */
  settle(
    sequences: readonly bigint[],
    end: (lease: Lease) => Confirmation,
    ending: DeliveryEnding,
  ): { confirmations: Confirmation[]; unknown?: bigint } {
    const confirmations = new Set<Confirmation>();
    const before = this.#leases.size;
    let unknown: bigint | undefined;
    for (const sequence of sequences) {
      const lease = this.#leases.get(sequence);
      this.#leases.delete(sequence);
      if (lease) confirmations.add(end(lease));
      else unknown ??= sequence;
    }
    this.#peer.charge((this.#leases.size - before) * LEASE_BYTES);
    this.#reader.noteEnded(before - this.#leases.size, ending);
    if (this.#leases.size === 0) {
      this.#cancelTimeout?.();
      this.#open.delete(this.id);
      this.#forget();
    }
    return { confirmations: [...confirmations], unknown };
  }
}
