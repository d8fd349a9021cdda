import type { BufferAccount } from "../broker/budget.ts";
import { FrameDecoder } from "../codec/decoder.ts";
import { headerLine } from "../codec/dialect.ts";
import type { Frame } from "../codec/frame.ts";
import { decodeFrames } from "../codec/streams.ts";
import { connectedFrame, logIn, negotiate, notConnected } from "./commands/connect.ts";
import { dispatch } from "./commands/dispatch.ts";
import type { Connection } from "./connection.ts";
import { explain, ProtocolError } from "./errors.ts";
import { errorFrame, Farewell } from "./farewell.ts";
import { Link, type LinkHost, Traffic } from "./link.ts";
import { Liveness, type LivenessOwner } from "./liveness.ts";
import { Outbox, type OutboxOwner } from "./output/outbox.ts";
import { Receipts, type ReceiptsOwner, Stake } from "./receipts.ts";
import type { Services } from "./services.ts";
import type { ConnectionStatus, OpenConnection, SubscriptionStatus } from "./status.ts";

/** Past either of these we stop reading, which pushes back on the client's socket. */
const MAX_UNCONFIRMED_BYTES = 8 * 1024 * 1024;
const MAX_UNREAD_RECEIPT_BYTES = 4 * 1024 * 1024;
/** An evicted connection keeps this much output, so that a client that is reading still gets its receipts. */
const KEPT_ON_EVICTION_BYTES = 256 * 1024;

/** A stranger may not make us keep a large WebSocket message. */
const MAX_HELD_BEFORE_CONNECT_BYTES = 1024 * 1024;

/** A session's place in the server. */
export interface Seat {
  readonly id: string;
  /** The CONNECT has arrived. Throws if the server is full. */
  claim(): void;
  /** The session has begun to close. */
  vacate(reason: string, detail: string): void;
  /** Its socket is freed. */
  release(): void;
}

interface Failure {
  readonly error: ProtocolError;
  readonly receiptId: string | undefined;
}

const ignore = (): void => {};

/** One connection from its first byte to its close: reads frames, hands each to its handler, and ends in order. */
export class Session implements OpenConnection, LinkHost, OutboxOwner, ReceiptsOwner, LivenessOwner {
  readonly services: Services;
  readonly account: BufferAccount;
  readonly outbox: Outbox;
  readonly receipts: Receipts = new Receipts(this);
  readonly traffic = new Traffic();
  closing = false;
  readonly #connection: Connection;
  readonly #seat: Seat;
  readonly #decoder: FrameDecoder;
  readonly #liveness: Liveness;
  readonly #connectedAt: number;
  readonly #inputEnded: Promise<void>;
  #link: Link | undefined;
  #pendingLogin: AbortController | undefined;
  #username = "";
  #bytesIn = 0;
  #resumeReading: (() => void) | undefined;
  #failure: Failure | undefined;
  #farewell: Farewell | undefined;

  constructor(services: Services, connection: Connection, seat: Seat) {
    const { clock, budget, pool, settings } = services;
    this.services = services;
    this.#connection = connection;
    this.#seat = seat;
    this.#connectedAt = clock.now();
    this.account = budget.open(() => this.#evict());
    this.outbox = new Outbox(connection, this, pool, clock);
    this.#decoder = new FrameDecoder({ maxBodyBytes: settings.maxBodySize });
    this.#liveness = new Liveness(clock, this);
    this.#inputEnded = this.#read();
  }

  status(): ConnectionStatus {
    const { messagesIn, messagesOut, bytesOut, dropped } = this.traffic;
    const { transport, remote } = this.#connection;
    return {
      id: this.#seat.id,
      clientId: this.#link?.client.clientId ?? this.#seat.id,
      username: this.#username,
      version: this.#link?.version ?? "",
      transport,
      remoteAddress: remote.host.includes(":") ? `[${remote.host}]:${remote.port}` : `${remote.host}:${remote.port}`,
      connectedAt: this.#connectedAt,
      subscriptions: this.#link?.subscriptions.size ?? 0,
      messagesIn,
      messagesOut,
      bytesIn: this.#bytesIn,
      bytesOut,
      waitingBytes: this.outbox.waitingBytes,
      unsettled: this.#link?.unsettled ?? 0,
      dropped,
    };
  }

  subscriptions(): SubscriptionStatus[] {
    return this.#link?.subscriptions.all().map((subscription) => subscription.status()) ?? [];
  }

  /** Lets subscriptions that a policy had stopped try again. */
  resumeSubscriptions(): void {
    for (const subscription of this.#link?.subscriptions.all() ?? []) subscription.resume();
  }

  closeByOperator(): void {
    this.fail(new ProtocolError("closed by operator", "An operator closed this connection."));
  }

  fail(cause: unknown, receiptId?: string): void {
    if (this.closing) return;
    const error = explain(cause, this.services.telemetry.log, this.#seat.id);
    this.#failure = { error, receiptId };
    this.#close(error.refusal, error.message);
  }

  disconnect(): void {
    this.#close("disconnected", "");
  }

  beat(): void {
    this.outbox.beat();
  }

  writeReceipt(id: string): void {
    this.outbox.writeControl(`RECEIPT\n${headerLine("receipt-id", id, this.#link?.version ?? "1.0")}\n\0`);
  }

  confirmationFailed(cause: unknown, stake: Stake, receiptId: string | undefined): void {
    const error = explain(cause, this.services.telemetry.log, this.#seat.id);
    this.#link?.countError(stake === Stake.settlement ? "ack" : stake === Stake.message ? "send" : "subscribe", error);
    this.fail(error, receiptId);
    // This came from an earlier frame than any other reason to close, so it is the one to report.
    this.#failure = { error, receiptId };
  }

  confirmationsChanged(): void {
    this.updateAccount();
    this.#resumeReading?.();
  }

  outputChanged(taken: number): void {
    if (taken > 0) {
      this.traffic.bytesOut += taken;
      this.services.telemetry.counters.bytesOut += taken;
      this.#liveness.wrote();
      this.#farewell?.noteProgress();
      this.#link?.subscriptions.offerRoom(this.outbox);
    }
    this.updateAccount();
    this.#resumeReading?.();
  }

  updateAccount(): void {
    const output = this.outbox.waitingBytes - this.outbox.borrowedBytes;
    const input = this.#decoder.bufferedBytes + (this.#connection.heldBytes ?? 0);
    const { unconfirmedBytes } = this.receipts;
    this.account.update(input + unconfirmedBytes + this.traffic.heldBytes + output, unconfirmedBytes);
  }

  async #read(): Promise<void> {
    const decoder = this.#decoder;
    // After a failure the stream flows on, empty, so that we see the peer's close.
    const batches = this.#connection.readable.pipeThrough(decodeFrames(decoder, ignore)).getReader();
    try {
      for (;;) {
        const { value: frames } = await batches.read();
        if (!frames) break;
        const first = this.#link || this.closing ? undefined : frames.shift();
        if (first) await this.#handshake(first);
        this.#handle(frames);
        // An idle connection must not keep its last messages alive.
        frames.length = 0;
        if (this.#mustPause()) await this.#pause();
      }
    } catch (error) {
      this.fail(error);
    }
    this.#close("connection lost", "The client closed its socket without a DISCONNECT.");
  }

  async #handshake(frame: Frame): Promise<void> {
    const { settings, telemetry, clock } = this.services;
    const { id, remoteAddress, transport } = this.status();
    const startedAt = clock.elapsed();
    const receiptId = frame.headers.get("receipt");
    try {
      const terms = negotiate(frame, settings.heartbeatMs);
      this.#seat.claim();
      this.#pendingLogin = new AbortController();
      const login = await logIn(
        this.services,
        this.#connection,
        frame.headers,
        { connection: id, remote_addr: remoteAddress },
        this.#pendingLogin.signal,
      );
      this.#pendingLogin = undefined;
      if (this.closing) return;
      this.#username = login.username;
      this.#link = new Link(this, terms.version, login.principal, {
        id,
        clientId: login.clientId || id,
        remoteAddress,
      });
      this.outbox.writeControl(connectedFrame(this.services, terms, id));
      this.outbox.endsFramesWithLf = terms.bare && this.outbox.splitsFrames;
      if (receiptId !== undefined) this.writeReceipt(receiptId);
      this.#liveness.start(terms);
      telemetry.counters.operations.connect.success++;
      telemetry.observe("connect", (clock.elapsed() - startedAt) / 1000);
      telemetry.audit("client.connected", { ...this.#link.auditFields(), version: terms.version, transport });
    } catch (error) {
      telemetry.counters.operations.connect.error++;
      this.fail(error, receiptId);
    }
  }

  /** Carries out the frames of one read. */
  #handle(frames: Frame[]): void {
    const decoder = this.#decoder;
    const link = this.#link;
    const arrived = decoder.bytesRead - this.#bytesIn;
    this.#bytesIn = decoder.bytesRead;
    this.services.telemetry.counters.bytesIn += arrived;
    this.#farewell?.noteProgress();

    if (link && frames.length > 0) dispatch(link, frames);
    if (decoder.failure) this.fail(decoder.failure, decoder.failure.receipt);
    else if (
      !link &&
      (decoder.unfinishedBodyBytes > 0 || (this.#connection.heldBytes ?? 0) > MAX_HELD_BEFORE_CONNECT_BYTES)
    ) {
      this.fail(notConnected("a frame with a body"));
    }
    if (!this.closing) this.#noteInput();
    this.updateAccount();
  }

  #noteInput(): void {
    const held = this.#connection.heldBytes ?? 0;
    this.#liveness.heard(this.#bytesIn + held, this.#decoder.unfinishedBodyBytes + held);
  }

  #mustPause(): boolean {
    const behind =
      this.receipts.unconfirmedBytes > MAX_UNCONFIRMED_BYTES || this.outbox.controlBytes > MAX_UNREAD_RECEIPT_BYTES;
    return behind && !this.closing;
  }

  async #pause(): Promise<void> {
    this.#liveness.paused();
    while (this.#mustPause()) {
      await new Promise<void>((resolve) => {
        this.#resumeReading = resolve;
      });
    }
    this.#resumeReading = undefined;
    this.#liveness.resumed();
  }

  #evict(): void {
    if (this.outbox.waitingBytes > KEPT_ON_EVICTION_BYTES) this.outbox.shed();
    const advice =
      "The server's buffers are full (STOMPGATE_MAX_BUFFERED_BYTES) and this connection held the most. Read faster, or send less at once.";
    this.fail(new ProtocolError("limit exceeded", advice));
  }

  /** Earlier frames still get their receipts; the ERROR, if there is one, comes last. */
  #close(reason: string, detail: string): void {
    if (this.closing) return;
    this.closing = true;
    this.#seat.vacate(reason, detail);
    this.#pendingLogin?.abort();
    this.#decoder.stop();
    this.#liveness.stop();
    this.#link?.close();
    this.#resumeReading?.();
    this.receipts.afterwards(() => {
      if (this.#failure)
        this.outbox.writeControl(
          errorFrame(this.#failure.error, this.#failure.receiptId, this.#link?.version ?? "1.0"),
        );
      this.#farewell = new Farewell(this.#connection, this.outbox, this.#inputEnded, this.services.clock);
      void this.#farewell.done.then(() => {
        this.account.close();
        this.#seat.release();
      });
    });
  }
}
