import type { QueueMessage } from "../../../../gen/kubemq_pb.ts";
import { refusalIn, textOf } from "../failures.ts";
import type { KubemqLink } from "../link/link.ts";
import { BatchSize } from "./batch-size.ts";
import { DownstreamClient } from "./downstream.ts";
import type { GatewayQueue } from "./queue.ts";

/** If a Get takes less than this plus a round trip, its message was already in the queue. */
const PROMPT_MS = 20;

export interface Fetched {
  readonly stream: DownstreamClient;
  readonly transactionId: string;
  readonly messages: QueueMessage[];
}

/** Makes the Gets of one queue, one at a time, and keeps a stream ready for the next. */
export class Fetcher {
  readonly size: BatchSize;
  readonly #link: KubemqLink;
  readonly #queue: GatewayQueue;
  #spare: DownstreamClient | undefined;
  #seemsEmpty = true;
  #failures = 0;

  constructor(queue: GatewayQueue) {
    const { link, poller } = queue.context;
    this.#link = link;
    this.#queue = queue;
    this.size = new BatchSize(poller, queue.channel, link.clock);
    poller.forget(queue.channel);
  }

  /** Returns undefined if no consumer has room any more, or, after a back-off, if the Get failed. Never rejects. */
  async fetch(singly: boolean): Promise<Fetched | undefined> {
    let leave: (() => void) | undefined;
    try {
      if (!this.#link.isUp) await this.#link.whenUp();
      if (this.#seemsEmpty) leave = await this.#queue.context.poller.turnToGet(this.#queue.channel);
      const { credit, held } = this.#queue;
      if (credit === 0 || !this.#link.isUp) return undefined;
      return await this.#get(await this.size.choose(credit, held, singly));
    } catch (error) {
      leave?.();
      await this.#recover(error);
      return undefined;
    } finally {
      leave?.();
    }
  }

  /** Takes back a stream whose transaction is finished. */
  recycle(stream: DownstreamClient): void {
    if (this.#spare?.isOpen || stream.isWorn) stream.close();
    else this.#spare = stream;
  }

  close(): void {
    this.#spare?.close();
    this.#spare = undefined;
  }

  async #get(count: number): Promise<Fetched> {
    const stream = this.#spare?.isOpen ? this.#spare : this.#openStream();
    this.#spare = undefined;
    const overlaps = this.#queue.held > 0;
    const startedAt = this.#link.clock.elapsed();
    try {
      const { TransactionId: transactionId, Messages: messages } = await stream.get(this.#queue.channel, count);
      const prompt = this.#link.clock.elapsed() - startedAt < PROMPT_MS + this.#link.roundTripMs;
      this.size.note(count, messages, prompt || overlaps);
      this.#seemsEmpty = messages.length === 0;
      this.#failures = 0;
      if (this.#seemsEmpty) this.recycle(stream);
      return { stream, transactionId, messages };
    } catch (error) {
      stream.close();
      throw error;
    }
  }

  #openStream(): DownstreamClient {
    const stream = new DownstreamClient(this.#link);
    void stream.ended.then(() => this.#queue.noteStreamEnded(stream));
    return stream;
  }

  async #recover(error: unknown): Promise<void> {
    this.size.noteFailure();
    const refusal = refusalIn(error);
    if (refusal && refusal.failure !== "too large") return this.#queue.fail(refusal);
    // One failure is the usual start of an outage, which the link reports.
    const { channel } = this.#queue;
    const level = this.#failures === 5 && this.#link.isUp ? "warn" : "debug";
    this.#link.log[level]("Reading a queue from KubeMQ failed", { channel, reason: textOf(error) });
    await this.#link.backOff(this.#failures++);
  }
}
