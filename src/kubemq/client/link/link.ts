import { Code } from "@connectrpc/connect";
import type { Clock } from "../../../broker/clock.ts";
import { defer } from "../../../broker/confirmation.ts";
import type { LogWriter } from "../../../broker/log.ts";
import { backOffMs, pause, withTimeout } from "../../../broker/primitives/timers.ts";
import type { Scheduler } from "../../../broker/sharing/scheduler.ts";
import { hasCode, textOf, unavailable } from "../failures.ts";
import type { GatewayOptions, GatewaySettings } from "../options.ts";
import { type ClientCall, Http2Connection } from "./connection.ts";
import { type KubemqEndpoint, readEndpoint } from "./endpoint.ts";

const FIRST_RETRY_MS = 25;
const LONGEST_RETRY_MS = 2000;
/** A call's timeout grows by this much for each byte that it sends, which allows for a link of 1 MB/s. */
export const MS_PER_BYTE = 0.001;

/** Keeps the connections to KubeMQ, knows whether KubeMQ is up, and lets callers wait out an outage. */
export class KubemqLink {
  readonly graceMs: number;
  /** The timeout for a call that KubeMQ should answer at once. */
  readonly replyMs: number;
  readonly clientId: string;
  readonly maxMessageBytes: number;
  readonly log: LogWriter;
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly #endpoint: KubemqEndpoint;
  /** The connections for calls that may stay open for long, such as subscriptions. */
  readonly #pool = new Set<Http2Connection>();
  readonly #sleepers = new Set<() => void>();
  #control: Http2Connection | undefined;
  /** Whether the server is a Stompgate, which lacks some of KubeMQ's flaws. */
  isStompgate = false;
  #up = false;
  #closed = false;
  #comesUp = defer();
  #doubted = defer();
  #outage: string | undefined;
  #roundTripMs = 0;

  constructor(settings: GatewaySettings, { log, clock, scheduler }: GatewayOptions) {
    this.#endpoint = readEndpoint(settings);
    this.graceMs = settings.kubemqGraceSeconds * 1000;
    this.replyMs = Math.min(Math.max(this.graceMs / 2, 1500), 10_000);
    this.clientId = settings.kubemqClientId;
    this.maxMessageBytes = settings.kubemqMaxMessageBytes;
    this.log = log;
    this.clock = clock;
    this.scheduler = scheduler;
    void this.#watch();
  }

  get isUp(): boolean {
    return this.#up;
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  get roundTripMs(): number {
    return this.#roundTripMs;
  }

  /** The connection for sending. All sends use one connection, so they reach one node of a cluster, in order. */
  get control(): Http2Connection {
    if (this.#closed) throw unavailable();
    if (!this.#control?.isOpen) {
      if (this.#control) this.#pool.add(this.#control);
      this.#control = this.#connect();
    }
    return this.#control;
  }

  /** Starts a call that may stay open for long, on a pooled connection that has room. */
  open(): ClientCall {
    if (this.#closed) throw unavailable();
    for (const connection of this.#pool) if (connection.hasRoom) return connection.open();
    const connection = this.#connect();
    this.#pool.add(connection);
    return connection.open();
  }

  /** Resolves once KubeMQ is up. Rejects only when the link is closed. */
  whenUp(): Promise<void> {
    return this.#comesUp.promise;
  }

  /** Rejects as unavailable if `work` takes longer than the grace time. */
  withinGrace<T>(work: Promise<T>, graceMs = this.graceMs): Promise<T> {
    return withTimeout(this.clock, graceMs, work, () => unavailable(this.#outage));
  }

  /**
   * Call after a failed call. Has the link check KubeMQ at once, and waits longer the more `failures` came before. An
   * outage ends the wait, so that the caller goes on to `whenUp` and subscriptions reopen before the held sends go.
   */
  async backOff(failures: number): Promise<void> {
    if (!this.#up) return;
    this.#doubted.resolve();
    await this.sleep(this.#retryDelay(failures));
  }

  /** Ends early when the link goes down or is closed. */
  async sleep(delayMs: number): Promise<void> {
    if (this.#closed) return;
    const woken = defer();
    this.#sleepers.add(woken.resolve);
    await pause(this.clock, delayMs, woken.promise);
    this.#sleepers.delete(woken.resolve);
  }

  close(): void {
    this.#closed = true;
    this.#disconnect("the gateway is closing");
    this.#comesUp.reject(unavailable());
    this.#doubted.resolve();
  }

  #retryDelay(failures: number): number {
    const longest = backOffMs(FIRST_RETRY_MS, Math.min(LONGEST_RETRY_MS, this.graceMs / 4), failures);
    return longest * (0.5 + Math.random() / 2);
  }

  #connect(): Http2Connection {
    const connection: Http2Connection = new Http2Connection(this.#endpoint, this.clock, () => {
      this.#pool.delete(connection);
      if (connection === this.#control) this.#doubted.resolve();
    });
    return connection;
  }

  async #watch(): Promise<void> {
    let failures = 0;
    let inDoubt = true;
    while (!this.#closed) {
      const doubted = defer();
      this.#doubted = doubted;
      try {
        await this.#probe(inDoubt);
        this.#noteUp();
        failures = 0;
        this.#checkPool();
        inDoubt = false;
        void doubted.promise.then(() => {
          inDoubt = true;
        });
        await pause(this.clock, this.replyMs / 2, doubted.promise);
        if (inDoubt) await this.sleep(FIRST_RETRY_MS / 5);
      } catch (error) {
        this.#noteDown(hasCode(error, Code.Unauthenticated) ? `KUBEMQ_TOKEN was refused: ${textOf(error)}` : error);
        inDoubt = true;
        await this.sleep(this.#retryDelay(failures++));
      }
    }
  }

  async #probe(withToken: boolean): Promise<void> {
    const startedAt = this.clock.elapsed();
    this.isStompgate = (await this.control.ping(this.replyMs)).Version.includes("stompgate");
    this.#roundTripMs = this.clock.elapsed() - startedAt;
    if (!withToken) return;
    // Ping needs no token, so it cannot check ours. An event stream with no events needs one, and has no other effect.
    await this.control.run(this.replyMs, async (client, options) => {
      for await (const _ of client.sendEventsStream((async function* () {})(), options));
    });
  }

  /** Closes spare connections and pings the rest, since one can stall alone, as when a firewall forgets it. */
  #checkPool(): void {
    for (const connection of this.#pool) {
      if (connection.isIdle && (this.#pool.size > 1 || !connection.hasRoom)) connection.destroy("it is not needed");
      else if (connection.isOpen)
        connection.ping(this.replyMs).catch((error) => connection.isOpen && connection.destroy(textOf(error)));
    }
  }

  #noteUp(): void {
    if (this.#up || this.#closed) return;
    this.#up = true;
    this.#outage = undefined;
    this.log.info("KubeMQ is connected", { address: this.#endpoint.origin });
    this.#comesUp.resolve();
  }

  #noteDown(error: unknown): void {
    if (this.#closed) return;
    const reason = textOf(error);
    if (reason !== this.#outage) this.log.warn("KubeMQ is not available", { address: this.#endpoint.origin, reason });
    this.#outage = reason;
    this.#disconnect(reason);
  }

  #disconnect(reason: string): void {
    if (this.#up) this.#comesUp = defer();
    this.#up = false;
    this.#control?.destroy(reason);
    this.#control = undefined;
    for (const connection of this.#pool) connection.destroy(reason);
    for (const wake of this.#sleepers) wake();
  }
}
