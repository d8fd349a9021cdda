// Moves the queues of one virtual host, over one connection to each broker. A message is acknowledged at the source only
// after the target's RECEIPT, so whatever stops the shovel, each message is in one of them at least.

import { setTimeout as sleep } from "node:timers/promises";
import { defer } from "../../broker/confirmation.ts";
import type { Frame } from "../../codec/frame.ts";
import type { StompAccount } from "../client/options.ts";
import { ErrorFrame, StompClient } from "../client/stomp-client.ts";
import { messageOf } from "../terminal.ts";
import { BrokerDialect, PREFETCH } from "./brokers.ts";

const WINDOW_BYTES = 32 * 1024 * 1024;
const PATIENCE_MS = 120_000;
/** Roughly what a frame takes in memory besides its body. */
const FRAME_BYTES = 1024;
const LOOK_MS = 50;
/** Refused messages stay unacknowledged, and so fill the prefetch. After this many, the rest of a queue is left too. */
const MAX_REFUSALS = 20;
/** A refusal that any other message for the queue would meet too. Going on would only put messages out of order. */
const OF_THE_QUEUE = /full|access|denied|authori[sz]|limit|destination|unavailable|shutting|not_found/i;

export interface MovedQueue {
  readonly destination: string;
  moved: number;
  refused: number;
  /** Set once the rest of its messages are to stay at the source. */
  isStopped?: boolean;
  existsAtTarget?: boolean;
}

export interface ShovelOptions {
  readonly from: StompAccount;
  readonly to: StompAccount;
  /** The shovel ends when nothing has come for this long. */
  readonly quietMs: number;
  /** Ends it sooner, once the messages that are on their way have arrived. */
  readonly stop: AbortSignal;
  complain(queue: MovedQueue, problem: string): void;
}

interface Parcel {
  readonly queue: MovedQueue;
  readonly frame: Frame;
  isSent: boolean;
  /** It was on its way when the target refused some message without saying which, so it is now sent by itself. */
  isSuspect: boolean;
}

export class Shovel {
  readonly #queues: readonly MovedQueue[];
  readonly #options: ShovelOptions;
  /** The messages that have no RECEIPT yet, oldest first, by the receipt that they ask for. */
  readonly #parcels = new Map<string, Parcel>();
  #source: StompClient | undefined;
  #target: { readonly client: StompClient; readonly dialect: BrokerDialect } | undefined;
  #room = defer();
  #bytes = 0;
  #taken = 0;
  #suspects = 0;
  #activeAt = performance.now();
  #isSubscribed = false;
  #isOver = false;

  constructor(queues: readonly MovedQueue[], options: ShovelOptions) {
    this.#queues = queues;
    this.#options = options;
  }

  async run(): Promise<void> {
    try {
      await this.#connectTarget();
      await Promise.race([this.#take().catch(blaming("source")), this.#confirm(), this.#waitForEnd()]);
      // The source has taken every ACK once it confirms the DISCONNECT.
      await this.#source?.leave().catch(blaming("source"));
    } finally {
      this.#isOver = true;
      await Promise.all([this.#source?.stop(), this.#target?.client.stop()]);
    }
  }

  async #connectTarget(): Promise<void> {
    const client = await StompClient.open(this.#options.to).catch(blaming("target"));
    this.#target = { client, dialect: new BrokerDialect(client.server) };
  }

  async #take(): Promise<void> {
    while (!this.#isSubscribed) {
      this.#source = await StompClient.open(this.#options.from);
      this.#isSubscribed = await this.#subscribe(this.#source);
    }
    for (;;) await this.#forward(await (this.#source as StompClient).expect("MESSAGE"));
  }

  /**
   * Returns false if the source refused a queue. That closes the connection, and messages that had gone on to the target
   * unacknowledged would be moved twice. So they are held back while a SUBSCRIBE awaits its answer, as memory allows.
   */
  async #subscribe(source: StompClient): Promise<boolean> {
    const dialect = new BrokerDialect(source.server);
    for (const [id, queue] of this.#queues.entries()) {
      if (queue.isStopped) continue;
      const headers = dialect.subscribeHeaders(queue.destination);
      source.write("SUBSCRIBE", [["id", String(id)], ["receipt", "subscribed"], ...headers]);
      let isRefused = false;
      try {
        const held: Frame[] = [];
        for (let [isAnswered, bytes] = [false, 0]; !isAnswered; ) {
          const frame = await source.expect("MESSAGE", "RECEIPT");
          isAnswered = frame.command === "RECEIPT";
          if (!isAnswered) held.push(frame);
          bytes += FRAME_BYTES + frame.body.length;
          if (isAnswered || bytes > WINDOW_BYTES) for (const each of held.splice(0)) await this.#forward(each);
        }
      } catch (error) {
        if (!(error instanceof ErrorFrame)) throw error;
        this.#stopQueue(queue, `the source refused to give it: ${messageOf(error)}`);
        isRefused = true;
      }
      while (this.#parcels.size > 0) await this.#room.promise;
      this.#activeAt = performance.now();
      if (isRefused) return false;
    }
    return true;
  }

  async #forward(frame: Frame): Promise<void> {
    const queue = this.#queues[Number(frame.headers.get("subscription"))];
    while (this.#parcels.size >= PREFETCH || this.#bytes >= WINDOW_BYTES) await this.#room.promise;
    if (!queue || queue.isStopped || this.#isOver || this.#options.stop.aborted) return;
    const [receipt, parcel] = [String(++this.#taken), { queue, frame, isSent: false, isSuspect: false }];
    if (this.#parcels.size === 0) this.#activeAt = performance.now();
    this.#parcels.set(receipt, parcel);
    this.#bytes += frame.body.length;
    if (this.#suspects === 0) this.#send(receipt, parcel);
  }

  #send(receipt: string, parcel: Parcel): void {
    if (!this.#target || parcel.isSent) return;
    const { queue, frame } = parcel;
    const headers = this.#target.dialect.sendHeaders(queue.destination, queue.existsAtTarget === true, frame);
    parcel.isSent = true;
    // To ActiveMQ's clients, a message with no `content-length` is text.
    this.#target.client.write(
      "SEND",
      [["receipt", receipt], ...headers],
      frame.body,
      !frame.headers.has("content-length"),
    );
  }

  #sendWaiting(): void {
    for (const [receipt, parcel] of this.#parcels) {
      this.#send(receipt, parcel);
      if (parcel.isSuspect) return;
    }
  }

  async #confirm(): Promise<void> {
    while (this.#target) {
      try {
        const receipt = (await this.#target.client.expect("RECEIPT")).headers.get("receipt-id") ?? "";
        const parcel = this.#forget(receipt);
        if (!parcel) continue;
        this.#source?.write("ACK", [["id", parcel.frame.headers.get("ack") ?? ""]]);
        parcel.queue.moved++;
        if (parcel.isSuspect) this.#sendWaiting();
      } catch (error) {
        if (this.#isOver || this.#parcels.size === 0) blaming("target")(error);
        this.#target = undefined;
        // RabbitMQ refuses a message for a full queue by closing the connection, with no ERROR.
        await this.#connectTarget();
        this.#noteRefusal(error as Error);
        this.#sendWaiting();
      }
    }
  }

  #noteRefusal(refusal: Error & Partial<ErrorFrame>): void {
    const sent = [...this.#parcels].filter(([, { isSent }]) => isSent);
    const [receipt, culprit] = (sent.length === 1 ? sent[0] : sent.find(([each]) => each === refusal.receipt)) ?? [];
    for (const [, parcel] of sent) {
      if (!culprit && !parcel.isSuspect) this.#suspects++;
      Object.assign(parcel, { isSent: false, isSuspect: parcel.isSuspect || !culprit });
    }
    if (!culprit) return;
    const { queue, frame } = culprit;
    // That is how RabbitMQ says that the queue is there, with arguments of its own.
    if (/inequivalent arg/.test(refusal.message) && !queue.existsAtTarget) {
      queue.existsAtTarget = true;
      return;
    }
    this.#forget(receipt as string);
    const problem = `the target refused the message ${frame.headers.get("message-id")}, which stays at the source: ${messageOf(refusal)}`;
    if (++queue.refused >= MAX_REFUSALS || refusal.title === undefined || OF_THE_QUEUE.test(refusal.title))
      this.#stopQueue(queue, `${problem} The later ones stay too.`);
    else this.#options.complain(queue, problem);
  }

  #stopQueue(queue: MovedQueue, problem: string): void {
    queue.isStopped = true;
    this.#options.complain(queue, problem);
    for (const [receipt, parcel] of this.#parcels) if (parcel.queue === queue) this.#forget(receipt);
  }

  #forget(receipt: string): Parcel | undefined {
    const parcel = this.#parcels.get(receipt);
    this.#parcels.delete(receipt);
    this.#bytes -= parcel?.frame.body.length ?? 0;
    if (parcel?.isSuspect) this.#suspects--;
    this.#activeAt = performance.now();
    this.#room.resolve();
    this.#room = defer();
    return parcel;
  }

  async #waitForEnd(): Promise<void> {
    const { quietMs, stop } = this.#options;
    while (!this.#isOver) {
      await sleep(LOOK_MS);
      const idleMs = performance.now() - this.#activeAt;
      const isIdle = this.#parcels.size === 0;
      const isQuiet =
        this.#queues.every(({ isStopped }) => isStopped) || (idleMs >= quietMs && !this.#source?.isMidFrame);
      this.#isOver ||= isIdle && (stop.aborted || (this.#isSubscribed && isQuiet));
      if (idleMs >= PATIENCE_MS && !(isIdle && this.#isSubscribed))
        throw new Error(`at the ${isIdle ? "source" : "target"}: no RECEIPT came for ${PATIENCE_MS / 1000} s`);
    }
  }
}

function blaming(broker: "source" | "target"): (cause: unknown) => never {
  return (cause) => {
    throw new Error(`at the ${broker}: ${messageOf(cause)}`, { cause });
  };
}
