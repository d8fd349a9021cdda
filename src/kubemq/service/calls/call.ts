import type { ServerHttp2Stream } from "node:http2";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Principal } from "../../../access/gatekeeper.ts";
import type { Cancel } from "../../../broker/clock.ts";
import { kubemqError, refusalOf } from "../errors.ts";
import type { ServiceOptions } from "../options.ts";
import { CLOSE_REASONS, type CloseReason, type GrpcPeer } from "../peer.ts";
import { CallReader } from "./reader.ts";
import { CallWriter } from "./writer.ts";

/** The memory that the budget counts for an open call, and for a request in progress, besides their messages. */
const CALL_BYTES = 2048;
const REQUEST_BYTES = 512;
/**
 * Backpressure: a call's further requests wait while this much of its output is unsent. They also wait while the call
 * has its full share of the unconfirmed work.
 */
const ROOM_BYTES = 1024 * 1024;
/** How long a client may go on sending after it has been given the status. */
const LINGER_MS = 5000;

export interface CallHandler {
  /** A request's bytes stay in the budget until the promise settles. A failure ends the call. */
  receive(message: Uint8Array): Promise<void> | undefined;
  /** The client will send no more. */
  finish(): void;
}

/**
 * One RPC, from its headers until its stream closes. A call finishes in two steps. When it *stops*, it takes no more
 * requests and runs its `onStop` actions, which close its subscriptions. When it *ends*, it sends its status. After a
 * failure the end waits for the requests in progress, so that they still get their replies.
 */
export class ServerCall {
  readonly peer: GrpcPeer;
  readonly writer: CallWriter;
  /** Called when `hasRoom` may have become true. */
  onRoom: (() => void) | undefined;
  /** Set once its login has been checked. */
  principal: Principal | undefined;
  stopped = false;
  readonly #stream: ServerHttp2Stream;
  readonly #options: ServiceOptions;
  readonly #reader: CallReader;
  readonly #stopActions = new Set<() => void>();
  #handler: CallHandler | undefined;
  #working = 0;
  #workingBytes = 0;
  #status: ConnectError | undefined;
  #ending: "no" | "when idle" | "done" = "no";
  #cancelLinger: Cancel | undefined;

  constructor(peer: GrpcPeer, stream: ServerHttp2Stream, options: ServiceOptions, maxMessageBytes: number) {
    this.peer = peer;
    this.#stream = stream;
    this.#options = options;
    this.#reader = new CallReader(stream, peer, options, maxMessageBytes, this);
    this.writer = new CallWriter(stream, peer, () => {
      if (this.stopped || !this.hasRoom) return;
      this.onRoom?.();
      this.#reader.pump();
    });
    peer.calls.add(this);
    peer.charge(CALL_BYTES);
    stream.on("aborted", this.#close).on("close", this.#close);
  }

  /** False while the client is behind with reading. */
  get hasRoom(): boolean {
    return this.writer.waitingBytes < ROOM_BYTES;
  }

  /** While false, messages wait in the reader and then in the client. Call `pump` when this may have changed. */
  get wantsMore(): boolean {
    return this.#handler !== undefined && this.#workingBytes < this.#options.budget.unconfirmed.limit && this.hasRoom;
  }

  /** Requests wait until this is called. */
  start(handler: CallHandler): void {
    this.#handler = handler;
    this.#reader.pump();
  }

  receive(message: Uint8Array): void {
    const work = this.#handler?.receive(message);
    if (work) this.waitFor(work, message.length + REQUEST_BYTES);
  }

  /** Counts `bytes` among the call's unconfirmed work, until `work` is over. */
  waitFor(work: Promise<unknown>, bytes: number): void {
    this.#countWork(bytes);
    const done = (): void => {
      this.#countWork(-bytes);
      this.#reader.pump();
      this.#endIfIdle();
    };
    work.then(done, (error) => {
      // Stopping a call makes its pending work fail. The call already has its reason, so that failure is ignored.
      if (!this.stopped) this.fail(error);
      done();
    });
  }

  /** The client has sent everything, and all of it has been received. */
  finish(): void {
    this.#handler?.finish();
  }

  /** Runs `action` when the call stops, or now if it has. */
  onStop(action: () => void): Cancel {
    if (this.stopped) action();
    else this.#stopActions.add(action);
    return () => this.#stopActions.delete(action);
  }

  /** Counts memory in the connection's budget until the call stops, or until the returned function is called. */
  holdUntilStop(bytes: number): Cancel {
    let held = bytes;
    const giveBack = (): void => {
      this.#stopActions.delete(giveBack);
      this.peer.charge(-held);
      held = 0;
    };
    this.peer.charge(bytes);
    this.onStop(giveBack);
    return giveBack;
  }

  /** Ends with OK once the requests in hand are answered. */
  endWhenIdle(): void {
    if (this.#ending === "no") this.#ending = "when idle";
    this.#endIfIdle();
  }

  /** Sends the status now, unless one has been sent. */
  end(status?: ConnectError): void {
    if (this.#ending === "done") return;
    this.#ending = "done";
    this.#stop();
    this.writer.end(status);
    if (this.#stream.readableEnded || !this.peer.calls.has(this)) return;
    const linger = (): void => {
      if (this.writer.waitingBytes > 0) this.#cancelLinger = this.#options.clock.after(LINGER_MS, linger);
      else this.#stream.close();
    };
    this.#cancelLinger = this.#options.clock.after(LINGER_MS, linger);
  }

  /** Stops now. Sends that were already accepted still get their results, then the client gets the error. */
  fail(error: unknown): void {
    if (this.stopped) return;
    this.#status = refusalOf(error);
    if (!this.#status) {
      this.#options.reporter.log.error("A gRPC call failed", {
        ...this.peer.logFields(),
        cause: String((error as Error)?.stack ?? error),
      });
      this.#status = new ConnectError("internal error", Code.Internal);
    }
    this.#stop();
    this.endWhenIdle();
  }

  endIfWithdrawn(): void {
    const why = this.principal?.whyWithdrawn?.();
    if (why) this.fail(kubemqError(421, why));
  }

  dismiss(closeReason: CloseReason): void {
    const { reason, detail } = CLOSE_REASONS[closeReason];
    if (closeReason === "lost") this.#close();
    else if (closeReason === "shutdown") this.fail(kubemqError(409));
    else if (closeReason === "operator" || closeReason === "withdrawn")
      this.fail(new ConnectError(reason, Code.Unavailable));
    else if (closeReason === "no login") this.end(new ConnectError(detail, Code.Unavailable));
    else this.end(new ConnectError(`${reason}: ${detail}`, Code.ResourceExhausted));
  }

  #countWork(bytes: number): void {
    this.#working += Math.sign(bytes);
    this.#workingBytes += bytes;
    this.peer.charge(bytes);
    // A call's first request is never held back, and may wait a long time for a responder. So a call takes a share of
    // the unconfirmed work only while it has several requests in progress.
    this.#options.budget.unconfirmed.note(this, this.#working > 1 ? this.#workingBytes : 0);
  }

  #endIfIdle(): void {
    if (this.#ending === "when idle" && this.#workingBytes === 0) this.end(this.#status);
  }

  #stop(): void {
    if (this.stopped) return;
    this.stopped = true;
    this.#reader.close();
    for (const action of this.#stopActions) action();
    this.#stopActions.clear();
  }

  readonly #close = (): void => {
    if (!this.peer.calls.delete(this)) return;
    this.#ending = "done";
    this.#cancelLinger?.();
    this.writer.close();
    this.peer.charge(-CALL_BYTES);
    this.#reader.afterItsTurn(() => this.#stop());
  };
}
