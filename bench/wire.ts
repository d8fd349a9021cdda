// The load's connections. They do the least that still counts every message, so that the server is what is measured.
import { Buffer } from "node:buffer";
import type { Protocol } from "./messages.ts";
import { masked, Unwrapper, UPGRADE_REQUEST } from "./websocket.ts";

export interface Target {
  readonly protocol: Protocol;
  readonly transport: "tcp" | "tls" | "ws";
  readonly port: number;
}

/** Called with where a frame lies in `bytes`. A body here never holds a NUL or a line end. */
export type FrameHandler = (bytes: Buffer, start: number, end: number) => void;

const LF = 10;
const CR = 13;
const ZERO = 48;
const [E, H, M, P] = Buffer.from("EHMP");
const ANSWER_TIMEOUT_MS = 600_000;

export class Wire {
  /** MESSAGE frames, or NATS's HMSG. */
  onMessage: FrameHandler = () => {};
  /** Any other frame. */
  onOther: FrameHandler = () => {};
  /** After all the frames of one read. */
  onRead: () => void = () => {};
  failure: Error | undefined;
  readonly #nats: boolean;
  #unwrapper: Unwrapper | undefined;
  #subscriptions = 0;
  #rest: Buffer[] = [];
  #send: (bytes: Uint8Array) => void = () => {};
  #socket: Bun.Socket | undefined;

  private constructor(target: Target) {
    this.#nats = target.protocol === "nats";
  }

  /** `lines` are more headers for the CONNECT. */
  static async connect(target: Target, lines = "", user = "guest"): Promise<Wire> {
    const wire = new Wire(target);
    await wire.#openSocket(target);
    if (target.transport === "ws") await wire.#upgrade();
    const login = `accept-version:1.2\nhost:/\nlogin:${user}\npasscode:guest`;
    await wire.ask(
      wire.#nats ? 'CONNECT {"verbose":false,"headers":true}\r\nPING\r\n' : `CONNECT\n${login}\n${lines}\n\0`,
    );
    return wire;
  }

  /** Text as the transport carries it. */
  encode(text: string): Buffer {
    return this.#unwrapper ? masked(Buffer.from(text), !this.#nats) : Buffer.from(text);
  }

  /** Bytes have been through `encode`. */
  readonly write = (data: string | Uint8Array): void => this.#send(typeof data === "string" ? this.encode(data) : data);

  /** Writes, and waits for the next frame that is not a message. */
  ask(data: string): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(this.failure ?? new Error("the server did not answer")), ANSWER_TIMEOUT_MS);
      const { onOther } = this;
      this.onOther = () => {
        clearTimeout(timer);
        this.onOther = onOther;
        resolve();
      };
      this.write(data);
    });
  }

  subscribe(destination: string, headers = ""): Promise<void> {
    return this.ask(
      this.#nats
        ? `SUB ${destination} ${++this.#subscriptions}\r\nPING\r\n`
        : `SUBSCRIBE\nid:${++this.#subscriptions}\ndestination:${destination}\n${headers}receipt:s\n\n\0`,
    );
  }

  pause(): void {
    this.#socket?.pause();
  }

  resume(): void {
    this.#socket?.resume();
  }

  close(): void {
    this.#socket?.end();
  }

  async #openSocket({ port, transport }: Target): Promise<void> {
    const unsent: Uint8Array[] = [];
    const flush = (): void => {
      for (let next = unsent[0]; next; next = unsent[0]) {
        const taken = socket.write(next);
        if (taken < next.length) return void unsent.splice(0, 1, next.subarray(Math.max(taken, 0)));
        unsent.shift();
      }
    };
    const socket = await Bun.connect({
      hostname: "127.0.0.1",
      port,
      tls: transport === "tls" && { rejectUnauthorized: false },
      socket: {
        data: (_, chunk) => this.#read(this.#unwrapper?.payloadIn(chunk) ?? chunk),
        drain: () => flush(),
        close: () => this.#fail("the server closed the connection"),
      },
    });
    socket.setNoDelay(true);
    this.#send = (bytes) => void (unsent.push(bytes) === 1 && flush());
    this.#socket = socket;
  }

  #upgrade(): Promise<void> {
    return new Promise((resolve) => {
      this.write(UPGRADE_REQUEST);
      this.#unwrapper = new Unwrapper(resolve);
    });
  }

  #fail(reason: string): void {
    this.failure ??= new Error(reason);
  }

  #read(chunk: Buffer): void {
    if (!chunk.includes(this.#nats ? LF : 0)) return void this.#rest.push(chunk);
    const bytes = this.#rest.length > 0 ? Buffer.concat([...this.#rest, chunk]) : chunk;
    let start = 0;
    for (;;) {
      while (bytes[start] === LF || bytes[start] === CR) start++;
      const kind = bytes[start];
      let end = bytes.indexOf(this.#nats ? LF : 0, start);
      if (end >= 0 && kind === H) end += lastNumberBefore(bytes, end - 1) + 2;
      if (end < 0 || end >= bytes.length) break;
      if (kind === M || kind === H) this.onMessage(bytes, start, end);
      else if (kind === E) this.#fail(bytes.toString("utf8", start, end));
      else if (!this.#nats || bytes.toString("latin1", start, start + 4) === "PONG") this.onOther(bytes, start, end);
      else if (kind === P) this.write("PONG\r\n");
      start = end + 1;
    }
    this.#rest = start < bytes.length ? [bytes.subarray(start)] : [];
    this.onRead();
  }
}

function lastNumberBefore(bytes: Buffer, end: number): number {
  let number = 0;
  for (let at = end - 1, place = 1; (bytes[at] as number) >= ZERO; at--, place *= 10) {
    number += place * ((bytes[at] as number) - ZERO);
  }
  return number;
}
