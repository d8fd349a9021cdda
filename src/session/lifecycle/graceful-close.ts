// Closing a socket that has unread input resets the connection, and the peer loses the last frames: its ERROR or its
// final RECEIPT. So the server writes, half-closes, discards input until the peer closes too, and only then frees the
// socket.
import type { Clock } from "../../broker/clock.ts";
import { Watchdog } from "../../broker/primitives/timers.ts";
import { VERSIONS, type Version } from "../../codec/dialect.ts";
import { encodeError, type Header } from "../../codec/encoder.ts";
import type { ProtocolError } from "../../profiles/refusals.ts";
import type { Connection } from "../connection.ts";
import type { Outbox } from "../output/outbox.ts";

/** The socket is destroyed if the peer neither reads nor writes for this long. */
const QUIET_MS = 5000;
/** The limit for the whole close. A peer may need that long to finish sending a body that we have refused. */
const LONGEST_MS = 30_000;

export function errorFrame(
  { refusal, message }: ProtocolError,
  receiptId: string | undefined,
  version: Version,
): Uint8Array {
  const headers: Header[] = [["message", refusal]];
  if (receiptId !== undefined) headers.push(["receipt-id", receiptId]);
  if (refusal === "version not supported") headers.push(["version", VERSIONS.toReversed().join()]);
  return encodeError(headers, message, version);
}

export class GracefulClose {
  /** Resolves once the socket is freed. */
  readonly done: Promise<void>;
  readonly #quiet: Watchdog;

  constructor(connection: Connection, outbox: Outbox, inputEnded: Promise<void>, clock: Clock) {
    const destroy = (): void => connection.destroy();
    const cancelDeadline = clock.after(LONGEST_MS, destroy);
    this.#quiet = new Watchdog(clock, QUIET_MS, destroy);
    this.done = Promise.all([outbox.close(), inputEnded]).then(() => {
      cancelDeadline();
      this.#quiet.stop();
      destroy();
    });
  }

  noteProgress(): void {
    this.#quiet.touch();
  }
}
