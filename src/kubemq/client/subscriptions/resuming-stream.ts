import type { MessageInitShape } from "@bufbuild/protobuf";
import type { CallOptions } from "@connectrpc/connect";
import type { SubscribeSchema } from "../../../../gen/kubemq_pb.ts";
import { ChannelTrie } from "../../../broker/channel-trie.ts";
import { type Deferred, defer } from "../../../broker/confirmation.ts";
import type { BrokerError } from "../../../broker/errors.ts";
import { Semaphore } from "../../../broker/primitives/semaphore.ts";
import { pause } from "../../../broker/primitives/timers.ts";
import type { Job, Slice } from "../../../broker/sharing/scheduler.ts";
import { refusalIn, textOf } from "../failures.ts";
import type { ClientCall, KubemqClient } from "../link/connection.ts";
import type { KubemqLink } from "../link/link.ts";

/** KubeMQ never confirms a subscription, so one counts as live after a ping, this wait, and another ping. */
const SUBSCRIBE_GRACE_MS = 30;
/** The most subscriptions that open at once. With more, KubeMQ would need longer than `SUBSCRIBE_GRACE_MS`. */
const MAX_OPENING = 32;
/** A stream that lasted this long was working, so after its loss the back-off starts from the shortest wait. */
const SOUND_STREAM_MS = 5000;

export type SubscribeRequest = MessageInitShape<typeof SubscribeSchema>;

/** The subscriptions of one pattern that are being opened, and are not yet live. */
export class PendingSubscriptions {
  readonly semaphore = new Semaphore(MAX_OPENING);
  readonly #pending = new ChannelTrie<Promise<void>>();
  #count = 0;

  add(filter: string, opened: Promise<void>): void {
    this.#pending.add(filter, opened);
    this.#count++;
    void opened.then(() => {
      this.#pending.remove(filter, opened);
      this.#count--;
    });
  }

  /** Resolves once every pending subscription that matches one of these channels is live, or has failed. */
  settled(channels: string[]): Promise<unknown> | undefined {
    return this.#count === 0 ? undefined : Promise.all(channels.flatMap((channel) => this.#pending.match(channel)));
  }
}

export interface StreamReceiver<Wire> {
  /** Starts the RPC. Called again each time that the stream is reopened. */
  open(client: KubemqClient, options: CallOptions): AsyncIterable<Wire>;
  receive(wire: Wire): void;
  fail(error: BrokerError): void;
}

/** One subscription to KubeMQ, made again whenever it ends, until it is closed or refused. */
export class ResumingStream<Wire> {
  readonly #link: KubemqLink;
  readonly #pending: PendingSubscriptions;
  readonly #filter: string;
  readonly #reader: StreamReceiver<Wire>;
  readonly #arrived: Wire[] = [];
  readonly #handingOn: Job;
  #handedOn: Deferred<void> | undefined;
  #live = defer();
  #isLive = false;
  #call: ClientCall | undefined;
  #closed = false;

  constructor(link: KubemqLink, pending: PendingSubscriptions, filter: string, reader: StreamReceiver<Wire>) {
    this.#link = link;
    this.#pending = pending;
    this.#filter = filter;
    this.#reader = reader;
    this.#handingOn = link.scheduler.job((slice) => this.#handOn(slice));
    void this.#run();
  }

  /** Confirmed once the subscription is live; it rejects if that takes longer than the grace time. */
  whenLive(): Promise<void> | undefined {
    if (this.#isLive) return undefined;
    const link = this.#link;
    const live = this.#live.promise;
    const { promise, resolve, reject } = defer();
    // If KubeMQ is up and the subscription only waits behind many others, it gets another grace time.
    const wait = (): void => {
      link.withinGrace(live).then(resolve, (error) => {
        if (link.isUp && this.#pending.semaphore.isFull && !this.#closed) wait();
        else reject(error);
      });
    };
    wait();
    return promise;
  }

  close(): void {
    this.#closed = true;
    this.#call?.cancel();
    this.#live.resolve();
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#closed; failures++) {
      const opened = defer();
      this.#pending.add(this.#filter, opened.promise);
      const startedAt = this.#link.clock.elapsed();
      try {
        await this.#link.whenUp();
        void opened.promise.then(await this.#pending.semaphore.enter());
        if (!this.#closed && this.#link.isUp) await this.#read(opened.resolve);
      } catch (error) {
        if (this.#closed) return;
        const refusal = refusalIn(error);
        if (refusal) return this.#fail(refusal);
        this.#link.log.debug("A subscription to KubeMQ ended", { channel: this.#filter, reason: textOf(error) });
      } finally {
        opened.resolve();
      }
      // KubeMQ ends a stream with the status OK when it gives up on it, so the stream is reopened after any end.
      if (this.#closed) return;
      if (this.#isLive) this.#live = defer();
      this.#isLive = false;
      if (this.#link.clock.elapsed() - startedAt > SOUND_STREAM_MS) failures = 0;
      await this.#link.backOff(failures);
    }
  }

  async #read(onOpened: () => void): Promise<void> {
    const call = this.#link.open();
    this.#call = call;
    const heard = defer();
    const onLive = (): void => {
      if (this.#call !== call) return;
      this.#isLive = true;
      this.#live.resolve();
      onOpened();
    };
    try {
      const options = { signal: call.signal, onHeader: () => heard.resolve() };
      const events = this.#reader.open(call.client, options);
      Promise.race([heard.promise, this.#sitOutGrace(call, heard.promise)]).then(onLive, call.cancel);
      for await (const event of events) {
        // Each event arrives in its own microtask. Delivering a turn's events together saves a socket write for each.
        if (this.#arrived.push(event) === 1) setImmediate(() => this.#handingOn.run());
        // Backpressure: while the scheduler makes our deliveries wait, no more is read from KubeMQ.
        if (this.#handingOn.isWaiting) await this.#caughtUp();
      }
    } finally {
      this.#call = undefined;
      call.cancel();
      await this.#caughtUp();
    }
  }

  #caughtUp(): Promise<void> {
    this.#handedOn = defer();
    this.#handingOn.run();
    return this.#handedOn.promise;
  }

  #handOn(slice: Slice): void {
    const arrived = this.#arrived;
    let count = 0;
    while (count < arrived.length && !this.#closed && slice.goesOn) this.#reader.receive(arrived[count++] as Wire);
    arrived.splice(0, this.#closed ? arrived.length : count);
    if (arrived.length > 0) this.#handingOn.run();
    else this.#handedOn?.resolve();
  }

  /** Waits until the subscription can be taken for live. The pings lengthen the wait on a slow link or server. */
  async #sitOutGrace({ connection }: ClientCall, heard: Promise<void>): Promise<void> {
    await connection.ping(this.#link.replyMs);
    await pause(this.#link.clock, SUBSCRIBE_GRACE_MS, heard);
    if (!this.#isLive) await connection.ping(this.#link.replyMs);
  }

  #fail(refusal: BrokerError): void {
    this.#closed = true;
    this.#live.reject(refusal);
    if (!this.#link.isClosed) this.#reader.fail(refusal);
  }
}
