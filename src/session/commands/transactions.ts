// A transaction is a list that is carried out at COMMIT. Until then the back end knows nothing of it.

import type { ClientBroker, LeaseVerdict, Send } from "../../broker/broker.ts";
import { detached, sizeOf } from "../../broker/message.ts";
import type { Verdict } from "../../broker/queues/disposition.ts";
import { COPY_BYTES } from "../../broker/sharing/costs.ts";
import { quote } from "../../codec/frame.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { SessionContext } from "../context.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { type Effect, effectOf } from "../receipts.ts";
import type { Delivery } from "../subscriptions/queue/deliveries.ts";

const MAX_OPEN = 1000;
/** Roughly what holding a transaction, or a frame of it, costs besides a message. */
const OVERHEAD_BYTES = 512;

/** What the copies of an event for durable subscriptions count as, toward a transaction's limit. */
function copiesBytes({ declarations }: ClientBroker, { pattern, message }: Send): number {
  return pattern === "events" ? declarations.countBindings(message.channel) * COPY_BYTES : 0;
}

/** Gives the back end messages, ACKs and NACKs that must take effect together or not at all. */
export function sendTogether(
  { services, outbox }: SessionContext,
  sends: readonly Send[],
  answers: readonly LeaseVerdict[],
  hasReceipt: boolean,
): Effect {
  const origin =
    hasReceipt && sends.some(({ pattern }) => pattern === "events") ? new PendingReceipt(outbox) : undefined;
  const marked = origin ? sends.map((each) => ({ ...each, message: { ...each.message, origin } })) : sends;
  return effectOf(services.broker.sendTogether(marked, answers), origin);
}

export class Transaction {
  /** How many SEND frames it holds. One frame may make several messages, or none. */
  sendFrames = 0;
  readonly #context: SessionContext;
  readonly #name: string;
  readonly #sends: Send[] = [];
  /** Commands, queries and replies to them. They start once the rest of the transaction is confirmed. */
  readonly #requests: (() => unknown)[] = [];
  readonly #answers = new Map<Delivery, Verdict>();
  readonly #receipts: string[] = [];
  #answeredLate = false;
  #frames = 0;
  #bytes = 0;
  /** The part of `#bytes` that stands for the copies of events that durable subscriptions will get. */
  #copiesBytes = 0;

  constructor(context: SessionContext, name: string) {
    this.#context = context;
    this.#name = name;
    this.#hold(2 * name.length);
  }

  send(send: Send): void {
    const copies = copiesBytes(this.#context.services.broker, send);
    this.#admit(sizeOf(send.message) + copies);
    this.#copiesBytes += copies;
    this.#sends.push({ ...send, message: detached(send.message) });
  }

  request(start: () => unknown, bytes: number): void {
    this.#admit(bytes);
    this.#requests.push(start);
  }

  answer(delivery: Delivery, verdict: Verdict): void {
    this.#admit(verdict === "ack" || verdict.kind === "abandoned" ? 0 : 2 * (verdict.reason?.length ?? 0));
    for (const each of delivery.subscription.covered(delivery, verdict)) {
      if (this.#answers.has(each)) continue;
      this.#answers.set(each, verdict);
      each.subscription.joinTransaction(each);
    }
  }

  /** Notes an ACK or NACK for a delivery that has already been put back. The COMMIT will then be refused. */
  answerLate(): void {
    this.#answeredLate = true;
  }

  keepReceipt(id: string): void {
    this.#hold(2 * id.length);
    this.#receipts.push(id);
  }

  commit(hasReceipt: boolean): Effect {
    if (this.#answeredLate || [...this.#answers.keys()].some(({ state }) => state === "returned")) {
      const problem = "answers a delivery that has timed out or been put back, so none of it was done";
      throw new ProtocolError(
        "invalid transaction",
        `The transaction ${quote(this.#name)} ${problem}. Commit sooner, or subscribe with a longer ack-timeout.`,
      );
    }
    // Durable subscriptions may have been added since the SENDs were counted, so their copies are counted again.
    const copies = this.#sends.reduce((total, send) => total + copiesBytes(this.#context.services.broker, send), 0);
    this.#refuseIfOver(copies - this.#copiesBytes);
    const open = [...this.#answers].filter(([{ state }]) => state === "open");
    for (const [delivery, verdict] of open) {
      delivery.subscription.conclude(delivery, verdict);
      delivery.subscription.resume();
    }
    const answers = open.map(([{ lease }, verdict]) => ({ lease, verdict }));
    this.abort();
    const effect = sendTogether(this.#context, this.#sends, answers, hasReceipt || this.#receipts.length > 0);
    const committed = { ...effect, earlierReceipts: this.#receipts, sends: this.sendFrames };
    if (this.#requests.length === 0) return committed;
    const started = Promise.all(effect.confirmations).then(async () => {
      await Promise.all(this.#requests.map((start) => start()));
    });
    return { ...committed, confirmations: [started], pausesReading: true };
  }

  abort(): void {
    for (const delivery of this.#answers.keys()) delivery.subscription.leaveTransaction(delivery);
    this.#answers.clear();
    this.#context.memory.add(-this.#bytes);
    this.#bytes = 0;
  }

  #admit(bytes: number): void {
    this.#frames++;
    this.#refuseIfOver(bytes);
    this.#hold(bytes);
  }

  /** Throws if the transaction is past a limit. A transaction of a single frame is exempt from the limit on bytes. */
  #refuseIfOver(moreBytes: number): void {
    const { maxTransactionFrames, maxTransactionBytes } = this.#context.services.settings;
    const isTooLarge = this.#frames > 1 && moreBytes > 0 && this.#bytes + moreBytes > maxTransactionBytes;
    if (this.#frames <= maxTransactionFrames && !isTooLarge) return;
    const limits = `${maxTransactionFrames} frames (STOMPGATE_MAX_TRANSACTION_FRAMES) and ${maxTransactionBytes} bytes (STOMPGATE_MAX_TRANSACTION_BYTES)`;
    const copies = `Each durable subscription's copy of an event counts as ${COPY_BYTES} bytes`;
    throw new ProtocolError("limit exceeded", `A transaction may hold ${limits}. ${copies}. Commit more often.`);
  }

  #hold(bytes: number): void {
    this.#bytes += bytes + OVERHEAD_BYTES;
    this.#context.memory.add(bytes + OVERHEAD_BYTES);
  }
}

/** One connection's open transactions. */
export class Transactions {
  readonly #context: SessionContext;
  #open: Map<string, Transaction> | undefined;

  constructor(context: SessionContext) {
    this.#context = context;
  }

  begin(name: string): undefined {
    this.#open ??= new Map();
    if (this.#open.has(name))
      throw new ProtocolError("invalid transaction", `The transaction ${quote(name)} is already open.`);
    if (this.#open.size >= MAX_OPEN)
      throw new ProtocolError(
        "limit exceeded",
        `A connection may have ${MAX_OPEN} open transactions. End each with COMMIT or ABORT.`,
      );
    this.#open.set(name, new Transaction(this.#context, name));
  }

  /** Undefined for a frame that names no transaction. */
  named(name: string | undefined): Transaction | undefined {
    return name === undefined ? undefined : this.#opened(name);
  }

  #opened(name: string): Transaction {
    const transaction = this.#open?.get(name);
    if (!transaction)
      throw new ProtocolError("invalid transaction", `No transaction ${quote(name)} is open. Send BEGIN first.`);
    return transaction;
  }

  commit(name: string, hasReceipt: boolean): Effect {
    const effect = this.#opened(name).commit(hasReceipt);
    this.#open?.delete(name);
    return effect;
  }

  abort(name: string): undefined {
    this.#opened(name).abort();
    this.#open?.delete(name);
  }

  abortAll(): void {
    for (const name of this.#open?.keys() ?? []) this.abort(name);
  }
}
