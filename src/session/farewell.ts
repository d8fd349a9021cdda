// Closing a socket that has unread input destroys what we last wrote, which is exactly the ERROR or the last RECEIPT.
// So we write, half-close, discard input until the peer closes too, and only then let go.
import type { Clock } from "../broker/clock.ts";
import { headerLine, type Version } from "../codec/dialect.ts";
import type { Connection } from "./connection.ts";
import type { ProtocolError } from "./errors.ts";
import type { Outbox } from "./output/outbox.ts";
import { Watchdog } from "./watchdog.ts";

/** How long a closing peer may neither read nor write. */
const QUIET_MS = 5000;
/** How long it may take in all, for instance to finish sending a body that we have refused. */
const LONGEST_MS = 30_000;

const utf8 = new TextEncoder();

export function errorFrame(
  { refusal, message }: ProtocolError,
  receiptId: string | undefined,
  version: Version,
): string {
  const body = `${message}\n`;
  let head = `ERROR\nmessage:${refusal}\n`;
  if (receiptId !== undefined) head += headerLine("receipt-id", receiptId, version);
  if (refusal === "version not supported") head += "version:1.0,1.1,1.2\n";
  return `${head}content-type:text/plain\ncontent-length:${utf8.encode(body).length}\n\n${body}\0`;
}

export class Farewell {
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
