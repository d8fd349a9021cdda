import type { Principal } from "../access/gatekeeper.ts";
import { formatAddress } from "../access/network/addresses.ts";
import { DEFAULT_HOST, hostPrefixOf, localNameOf, prefixOfHost } from "../broker/channel.ts";
import {
  type ConnectionStatus,
  ConnectionTraffic,
  type OpenConnection,
  type SubscriptionStatus,
  shortName,
} from "../broker/management/connections.ts";
import type { BufferAccount, BufferOwner } from "../broker/sharing/budget.ts";
import type { Job, Slice } from "../broker/sharing/scheduler.ts";
import type { Version } from "../codec/dialect.ts";
import { encodeConnected } from "../codec/encoder.ts";
import type { FrameError } from "../codec/frame.ts";
import { FrameParser } from "../codec/parser/parser.ts";
import type { RawFrame } from "../codec/parser/raw-frame.ts";
import { ConnectDraft, notConnected } from "../profiles/reading/connect.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import { ConnectedClient } from "./client.ts";
import { logIn } from "./commands/connect.ts";
import { dispatch } from "./commands/dispatch.ts";
import type { Connection } from "./connection.ts";
import { SessionContext } from "./context.ts";
import { explain } from "./errors.ts";
import type { ConnectionSlot } from "./lifecycle/connection-slot.ts";
import { errorFrame, GracefulClose } from "./lifecycle/graceful-close.ts";
import { Liveness } from "./lifecycle/liveness.ts";
import { mismatchIn } from "./lifecycle/wrong-port.ts";
import { SessionMemory } from "./output/memory.ts";
import { Outbox } from "./output/outbox.ts";
import { FailureImpact, Receipts } from "./receipts.ts";
import { type SessionServices, servicesOn } from "./services.ts";

/** Backpressure: when the client leaves more receipts than this unread, the session stops reading from its socket. */
const MAX_UNREAD_RECEIPT_BYTES = 4 * 1024 * 1024;
/** Roughly what a parsed frame costs besides its body. */
const FRAME_BYTES = 256;
/** An evicted connection keeps this much output, so that a client that is reading still gets its receipts. */
const KEPT_ON_EVICTION_BYTES = 256 * 1024;

interface ClosingError {
  readonly error: ProtocolError;
  readonly receiptId: string | undefined;
}

interface InputRead {
  readonly value?: Uint8Array;
}

const ignore = (): void => {};
const asIs = (frame: RawFrame): RawFrame => frame;

/** One STOMP connection from its first byte to its close. Reads the frames, and hands each to its handler. */
export class Session implements OpenConnection, BufferOwner {
  readonly services: SessionServices;
  readonly account: BufferAccount;
  readonly outbox: Outbox;
  readonly receipts: Receipts = new Receipts(this);
  readonly traffic = new ConnectionTraffic();
  readonly memory: SessionMemory;
  /** Once true, no further frame is carried out. */
  closing = false;
  readonly #connection: Connection;
  readonly #slot: ConnectionSlot;
  readonly #parser: FrameParser<RawFrame>;
  readonly #dispatching: Job;
  readonly #liveness: Liveness;
  readonly #connectedAt: number;
  readonly #inputEnded: Promise<void>;
  /** Set once the CONNECT has been accepted. */
  #context: SessionContext | undefined;
  #pendingLogin: AbortController | undefined;
  /** Known before CONNECT if the application did the login. */
  #principal: Principal | undefined;
  #username = "";
  #bytesIn = 0;
  /** The frames of the latest read, and the index of the first that has not been carried out. */
  #frames: RawFrame[] = [];
  #nextFrame = 0;
  /** The size of the frames that wait while reading is paused. They count in the memory budget. */
  #waitingInputBytes = 0;
  #awaitsConfirmations = false;
  #resumeReading: (() => void) | undefined;
  #failure: ClosingError | undefined;
  #gracefulClose: GracefulClose | undefined;

  constructor(services: SessionServices, connection: Connection, slot: ConnectionSlot) {
    const { clock, budget, scheduler, sharedEvents, settings, profile } = services;
    this.services = services;
    this.#connection = connection;
    this.#principal = connection.principal;
    this.#slot = slot;
    this.#connectedAt = clock.now();
    this.account = budget.open(this);
    this.outbox = new Outbox(connection, this);
    this.memory = new SessionMemory(sharedEvents, () => this.#updateAccount());
    this.#dispatching = scheduler.job((slice) => this.#dispatch(slice));
    const { headers: maxHeaders, headBytes: maxHeadBytes } = profile.definition.limits;
    const limits = {
      maxHeaders,
      maxHeadBytes,
      maxBodyBytes: settings.maxBodySize,
      maxFirstHeadBytes: settings.maxConnectBytes,
    };
    this.#parser = new FrameParser(limits, profile.vocabulary, asIs);
    this.#liveness = new Liveness(clock, this);
    this.#inputEnded = this.#read();
  }

  /** Backpressure: while this is true, the connection's next frame has to wait. */
  get isBehind(): boolean {
    return (
      this.#awaitsConfirmations ||
      this.receipts.hasRefusal ||
      this.receipts.unconfirmedBytes > this.services.budget.unconfirmed.limit ||
      this.outbox.controlBytes > MAX_UNREAD_RECEIPT_BYTES
    );
  }

  get sheddableBytes(): number {
    return this.memory.eventBytes;
  }

  get isNotAcknowledging(): boolean {
    return this.#context?.deliveries.anyOverdue() ?? false;
  }

  status(): ConnectionStatus {
    const { messagesIn, messagesOut, bytesOut, dropped, ackTimeouts } = this.traffic;
    const { transport, remote } = this.#connection;
    return {
      id: this.#slot.id,
      protocol: "stomp",
      clientId: this.#context?.client.clientId ?? this.#slot.id,
      givenId: shortName(this.#context?.client.givenId ?? ""),
      username: this.#username,
      vhost: this.#host,
      version: this.#context?.client.version ?? "",
      transport,
      remoteAddress: formatAddress(remote),
      connectedAt: this.#connectedAt,
      subscriptions: this.#context?.subscriptions.size ?? 0,
      messagesIn,
      messagesOut,
      bytesIn: this.#bytesIn,
      bytesOut,
      waitingBytes: this.outbox.waitingBytes,
      unsettled: this.#context?.deliveries.size ?? 0,
      dropped,
      ackTimeouts,
      isNotAcknowledging: this.isNotAcknowledging,
    };
  }

  subscriptions(): SubscriptionStatus[] {
    const all = this.#context?.subscriptions.all().map((subscription) => subscription.status()) ?? [];
    return all.map((each) => ({ ...each, channel: prefixOfHost(this.#host) + each.channel }));
  }

  subscribesTo(pattern: string, channel: string): boolean {
    if (hostPrefixOf(channel) !== prefixOfHost(this.#host)) return false;
    return this.#context?.subscriptions.all().some((each) => each.reads(pattern, localNameOf(channel))) === true;
  }

  /** Call after the access policy or the queue rules have changed. */
  resumeSubscriptions(): void {
    for (const subscription of this.#context?.subscriptions.all() ?? []) subscription.reconsider();
  }

  endIfWithdrawn(): void {
    const why = this.#principal?.whyWithdrawn?.();
    if (why) this.fail(new ProtocolError("authentication failed", why));
  }

  closeByOperator(): void {
    this.fail(new ProtocolError("closed by operator", "An operator closed this connection."));
  }

  /** Ends the connection with an ERROR. */
  fail(cause: unknown, receiptId?: string): void {
    if (this.closing) return;
    const error = explain(cause, this.services.telemetry.log, this.#slot.id);
    this.#failure = { error, receiptId };
    this.#close(error.refusal, error.message);
  }

  disconnect(): void {
    this.#close("disconnected", "");
  }

  /** Carries out no further frame until all frames so far are confirmed. */
  pauseReading(): void {
    this.#awaitsConfirmations = true;
    this.receipts.afterwards(() => {
      this.#awaitsConfirmations = false;
    });
  }

  shed(): void {
    this.outbox.dropEvents();
  }

  evict(): void {
    this.outbox.dropEvents();
    if (this.outbox.waitingBytes > KEPT_ON_EVICTION_BYTES) this.outbox.dropFrames();
    const advice =
      "The server's buffers are full (STOMPGATE_MAX_BUFFERED_BYTES) and this connection held the most. Read faster, or send less at once.";
    this.fail(new ProtocolError("limit exceeded", advice));
  }

  writeReceipt(id: string): void {
    this.outbox.writeReceipt(id, this.#version);
  }

  /** The back end has refused a frame that was already carried out. No RECEIPT is written after this. */
  confirmationFailed(cause: unknown, impact: FailureImpact, receiptId: string | undefined): void {
    const error = explain(cause, this.services.telemetry.log, this.#slot.id);
    this.#context?.client.auditError(
      impact === FailureImpact.settlement ? "ack" : impact === FailureImpact.message ? "send" : "subscribe",
      error,
    );
    this.fail(error, receiptId);
    this.outbox.discardHeldEvents();
    // The session may be closing already. The refused frame came before that cause, so the ERROR reports the refusal.
    this.#failure = { error, receiptId };
  }

  confirmationsChanged(): void {
    this.#updateAccount();
    this.#resumeReading?.();
  }

  /** Call when the outbox has grown or shrunk. `taken` is how many bytes the socket has just taken, or 0. */
  outputChanged(taken: number): void {
    if (taken > 0) {
      this.traffic.bytesOut += taken;
      this.services.telemetry.counters.bytesOut += taken;
      this.#liveness.wrote();
      this.#gracefulClose?.noteProgress();
    }
    this.#updateAccount();
    this.#resumeReading?.();
  }

  get #host(): string {
    return this.#context?.client.principal.host ?? DEFAULT_HOST;
  }

  get #version(): Version {
    return this.#context?.client.version ?? "1.0";
  }

  #updateAccount(): void {
    const { unconfirmed, output } = this.services.budget;
    const { encodedBytes, borrowedBytes } = this.outbox;
    const { unconfirmedBytes } = this.receipts;
    const passing = this.#waitingInputBytes + unconfirmedBytes;
    const kept = this.#parser.bufferedBytes + this.memory.privateBytes + encodedBytes - borrowedBytes;
    this.account.update(passing + kept, passing);
    unconfirmed.note(this, unconfirmedBytes);
    output.note(this, encodedBytes);
  }

  async #read(): Promise<void> {
    // After a bad frame the parser discards all input, but reading goes on so that the peer's close is noticed.
    // The parser is called directly, because a TransformStream around it would cost each connection kilobytes.
    const input = this.#connection.readable.getReader();
    input.closed.then(() => this.#pendingLogin && !this.closing && this.#liveness.closedDuringLogin(), ignore);
    try {
      for (let ahead: Promise<InputRead> | undefined; ; ) {
        const frames = await (ahead ?? input.read()).then(this.#framesIn);
        if (!frames) break;
        const first = this.#context || this.closing ? undefined : frames.shift();
        const handshake = first && this.#handshake(first);
        ahead = this.#pendingLogin && this.#readDuringLogin(input);
        ahead?.catch(ignore);
        if (handshake) await handshake;
        this.#noteArrival();
        this.#frames = frames;
        this.#nextFrame = 0;
        while (this.#context && !this.closing && this.#nextFrame < frames.length) {
          this.#dispatching.run();
          if (this.#mustPause()) await this.#pause();
        }
        // An idle connection must not keep its last messages alive.
        frames.length = this.#waitingInputBytes = 0;
        this.#checkInput();
        if (this.#mustPause()) await this.#pause();
      }
    } catch (error) {
      this.fail(error);
    }
    this.#close("connection lost", "The client closed its socket without a DISCONNECT.");
  }

  /** A stream shows its close only once it has been read empty, and a browser's pongs and goodbye are empty chunks. */
  async #readDuringLogin(input: { read(): Promise<InputRead> }): Promise<InputRead> {
    for (;;) {
      const chunk = await input.read();
      if (!this.#pendingLogin || chunk.value?.length !== 0) return chunk;
    }
  }

  readonly #framesIn = ({ value }: InputRead): RawFrame[] | undefined => value && this.#parser.push(value);

  async #handshake(frame: RawFrame): Promise<void> {
    const { profile, telemetry, clock, version } = this.services;
    const { id, remoteAddress, transport } = this.status();
    const startedAt = clock.elapsed();
    const draft = new ConnectDraft(profile, frame);
    try {
      const terms = draft.read(version);
      this.#slot.requireRoom();
      this.#pendingLogin = new AbortController();
      const login = await logIn(
        this.services,
        this.#connection,
        terms,
        { connection: id, remote_addr: remoteAddress },
        this.#pendingLogin.signal,
      );
      this.#pendingLogin = undefined;
      this.#principal = login.principal;
      this.endIfWithdrawn();
      if (this.closing) return;
      const { tenant, broker } = this.services.enter(login.principal, terms.host);
      this.#principal = tenant;
      this.#slot.requireRoomFor(tenant);
      this.#username = login.username;
      const names = { id, clientId: login.clientId || id, givenId: terms.givenId, remoteAddress };
      const client = new ConnectedClient(names, terms.version, tenant, this.services);
      this.#context = new SessionContext(this, client, servicesOn(broker, this.services));
      this.outbox.writeControl(encodeConnected(terms.version, id, terms.connected));
      this.outbox.endsFramesWithLf = terms.endsFramesWithLf;
      if (terms.receipt !== undefined) this.writeReceipt(terms.receipt);
      this.#liveness.start(terms, login.principal.endsAt);
      for (const feature of draft.features) telemetry.noteForeign(feature, client);
      telemetry.counters.operations.connect.success++;
      telemetry.observe("connect", (clock.elapsed() - startedAt) / 1000);
      client.audit("client.connected", { version: terms.version, transport });
    } catch (error) {
      telemetry.counters.operations.connect.error++;
      this.fail(error, draft.receipt);
    }
  }

  #noteArrival(): void {
    const { bytesRead } = this.#parser;
    this.services.telemetry.counters.bytesIn += bytesRead - this.#bytesIn;
    this.#bytesIn = bytesRead;
    this.#gracefulClose?.noteProgress();
  }

  /** After a read's complete frames, deals with what the parser has left: a bad frame, or an unfinished one. */
  #checkInput(): void {
    const { failure, unfinishedBodyBytes } = this.#parser;
    if (failure && !this.#context && !this.closing) this.#refuseOpening(failure);
    else if (failure) this.fail(failure, failure.receipt);
    else if (!this.#context && unfinishedBodyBytes > 0) this.fail(notConnected("a frame with a body"));
    if (!this.closing) this.#liveness.heard(this.#bytesIn, unfinishedBodyBytes);
    this.#updateAccount();
  }

  #refuseOpening(failure: FrameError): void {
    const mismatch = mismatchIn(this.#parser.opening, "stomp");
    if (mismatch) this.#slot.report(mismatch.text, this.#connection.remote);
    const advice =
      failure.refusal === "frame too large" ? " For a large token, raise STOMPGATE_MAX_CONNECT_BYTES." : "";
    this.fail(
      new ProtocolError(mismatch ? "malformed frame" : failure.refusal, mismatch?.text ?? failure.message + advice),
      failure.receipt,
    );
  }

  #dispatch(slice: Slice): void {
    this.#nextFrame = dispatch(this.#frames, this.#nextFrame, slice, this.#context as SessionContext);
    this.#resumeReading?.();
  }

  #mustPause(): boolean {
    return (this.isBehind || this.#dispatching.isWaiting) && !this.closing;
  }

  async #pause(): Promise<void> {
    if (this.#waitingInputBytes === 0)
      for (const { body } of this.#frames.slice(this.#nextFrame)) this.#waitingInputBytes += FRAME_BYTES + body.length;
    this.#updateAccount();
    this.#liveness.paused();
    while (this.#mustPause()) {
      await new Promise<void>((resolve) => {
        this.#resumeReading = resolve;
      });
    }
    this.#resumeReading = undefined;
    this.#liveness.resumed();
  }

  /** Earlier frames still get their receipts; the ERROR, if there is one, comes last. */
  #close(reason: string, detail: string): void {
    if (this.closing) return;
    this.closing = true;
    this.#slot.noteClosing(reason, detail);
    this.#pendingLogin?.abort();
    this.#parser.stop();
    this.#liveness.stop();
    if (this.#context) this.receipts.add(this.#context.close());
    const requestsAbandoned = this.#context?.requests.abandon();
    this.#resumeReading?.();
    this.receipts.afterwards(() => {
      this.receipts.end();
      if (this.#failure)
        this.outbox.writeControl(errorFrame(this.#failure.error, this.#failure.receiptId, this.#version));
      this.#gracefulClose = new GracefulClose(this.#connection, this.outbox, this.#inputEnded, this.services.clock);
      void Promise.all([this.#gracefulClose.done, requestsAbandoned]).then(() => {
        this.account.close();
        this.#slot.release();
      });
    });
  }
}
