// What every load sends: an application's messages. Three of their headers are new each time, and their bodies
// vary in length.
import { Buffer } from "node:buffer";
import { randomBytes, randomInt } from "node:crypto";

export type Protocol = "stomp" | "nats";

export interface Draft {
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

export interface MessageShape {
  readonly headers?: number;
  /** The mean: bodies have from half to one and a half times this. */
  readonly bodyBytes?: number;
}

/** Making each message afresh would cost the load more than it costs the server, so many are made and sent in turn. */
const MOST_DRAFTS = 20_000;
const MOST_DRAFT_BYTES = 16 * 1024 * 1024;

export function drafts({ headers = 6, bodyBytes = 256 }: MessageShape = {}): Draft[] {
  const hex = (bytes: number): string => randomBytes(bytes).toString("hex");
  return Array.from({ length: Math.min(MOST_DRAFTS, Math.ceil(MOST_DRAFT_BYTES / bodyBytes)) }, () => {
    const usual = Object.entries({
      "correlation-id": crypto.randomUUID(),
      "content-type": "application/json",
      traceparent: `00-${hex(16)}-${hex(8)}-01`,
      type: "order.created",
      "sent-at": String(Date.now() + randomInt(1e8)),
      tenant: `t${randomInt(20)}`,
    });
    return {
      headers: Object.fromEntries(Array.from({ length: headers }, (_, at) => usual[at] ?? [`field-${at}`, hex(6)])),
      body: "x".repeat(bodyBytes / 2 + randomInt(bodyBytes + 1)),
    };
  });
}

/** `moreLines` are for STOMP alone. */
export function sendFrame(protocol: Protocol, destination: string, { headers, body }: Draft, moreLines = ""): string {
  const lineEnd = protocol === "nats" ? "\r\n" : "\n";
  let lines = "";
  for (const name in headers) lines += `${name}:${headers[name]}${lineEnd}`;
  if (protocol === "stomp") {
    return `SEND\ndestination:${destination}\n${lines}${moreLines}content-length:${body.length}\n\n${body}\0`;
  }
  const head = `NATS/1.0\r\n${lines}\r\n`;
  return `HPUB ${destination} ${head.length} ${head.length + body.length}\r\n${head}${body}\r\n`;
}

/** Frames that are ready for the socket, to be taken in turn without end. */
export class Ring {
  readonly #bytes: Buffer;
  readonly #starts = [0];
  #next = 0;

  constructor(frames: readonly Buffer[]) {
    this.#bytes = Buffer.concat(frames);
    for (const { length } of frames) this.#starts.push((this.#starts.at(-1) as number) + length);
  }

  take(count: number, write: (bytes: Uint8Array) => void): void {
    const size = this.#starts.length - 1;
    for (let left = count; left > 0; ) {
      const end = Math.min(this.#next + left, size);
      write(this.#bytes.subarray(this.#starts[this.#next], this.#starts[end]));
      left -= end - this.#next;
      this.#next = end % size;
    }
  }
}
