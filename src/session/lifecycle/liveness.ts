import type { Cancel, Clock } from "../../broker/clock.ts";
import { atDate, Watchdog } from "../../broker/primitives/timers.ts";
import type { ConnectCommand } from "../../profiles/commands.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { Session } from "../session.ts";

/** stompit fails if a heart-beat is late, so ours go early. Only a little: stomp.py fails if two arrive together. */
const BEAT_AFTER_INTERVALS = 0.8;
/** Stomp.Net can be silent for twice its heart-beat interval, so the limit must be more than that. */
const DEAD_AFTER_INTERVALS = 2.5;
/** A client may close its half of the socket and still read, so its login gets this long to be checked. */
const LOGIN_AFTER_CLOSE_MS = 20_000;
const LARGE_FRAME_BYTES = 64 * 1024;
const LARGE_FRAME_STALL_MS = 30_000;

/** A session's timers: heart-beats both ways, the deadline for a large frame that stalls, and its token's expiry. */
export class Liveness {
  readonly #clock: Clock;
  readonly #session: Session;
  #reading = true;
  #receivedBytes = 0;
  #ownSilence: Watchdog | undefined;
  #peerSilence: Watchdog | undefined;
  #frameStall: Watchdog | undefined;
  #cancelExpiry: Cancel | undefined;

  constructor(clock: Clock, session: Session) {
    this.#clock = clock;
    this.#session = session;
  }

  /** The peer has closed while its login waits. A login can wait for minutes, and would keep its connection's place. */
  closedDuringLogin(): void {
    const advice = "The client closed its socket before its login was checked.";
    this.#peerSilence = this.#watchPeer(LOGIN_AFTER_CLOSE_MS, "connect timeout", advice);
  }

  start({ sendIntervalMs, receiveIntervalMs }: ConnectCommand, tokenEndsAt: number | undefined): void {
    this.#peerSilence?.stop();
    if (tokenEndsAt !== undefined) {
      this.#cancelExpiry = atDate(this.#clock, tokenEndsAt, () =>
        this.#session.fail(new ProtocolError("token expired", "The token has expired. Connect again with a new one.")),
      );
    }
    if (sendIntervalMs > 0) {
      this.#ownSilence = new Watchdog(this.#clock, sendIntervalMs * BEAT_AFTER_INTERVALS, () =>
        this.#session.outbox.beat(),
      );
    }
    if (receiveIntervalMs > 0) {
      const limitMs = receiveIntervalMs * DEAD_AFTER_INTERVALS;
      const advice = `Nothing arrived for ${limitMs} ms. Send a heart-beat every ${receiveIntervalMs} ms, or offer none in CONNECT.`;
      this.#peerSilence = this.#watchPeer(limitMs, "heart-beat timeout", advice);
    }
  }

  wrote(): void {
    this.#ownSilence?.touch();
  }

  /** While reading is paused (backpressure), the peer's heart-beats cannot arrive, so its silence does not count. */
  paused(): void {
    this.#reading = false;
  }

  resumed(): void {
    this.#reading = true;
    this.#peerSilence?.touch();
    this.#frameStall?.touch();
  }

  /** Call after every read. `receivedBytes` is the total so far, which a WebSocket pong does not increase. */
  heard(receivedBytes: number, unfinishedBodyBytes: number): void {
    const progressed = receivedBytes !== this.#receivedBytes;
    this.#receivedBytes = receivedBytes;
    this.#peerSilence?.touch();
    if (unfinishedBodyBytes >= LARGE_FRAME_BYTES) {
      const advice = `A large frame made no progress for ${LARGE_FRAME_STALL_MS / 1000} s.`;
      this.#frameStall ??= this.#watchPeer(LARGE_FRAME_STALL_MS, "limit exceeded", advice);
      if (progressed) this.#frameStall.touch();
    } else if (this.#frameStall) {
      this.#frameStall.stop();
      this.#frameStall = undefined;
    }
  }

  stop(): void {
    this.#cancelExpiry?.();
    for (const watchdog of [this.#ownSilence, this.#peerSilence, this.#frameStall]) watchdog?.stop();
  }

  #watchPeer(limitMs: number, refusal: ProtocolError["refusal"], advice: string): Watchdog {
    return new Watchdog(this.#clock, limitMs, () => {
      if (this.#reading) this.#session.fail(new ProtocolError(refusal, advice));
    });
  }
}
