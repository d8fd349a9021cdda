// A bare STOMP client for tests. It shares no code with the server, so that the two cannot make the same mistake.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";

const PATIENCE_MS = 20_000;

export interface TestFrame {
  command: string;
  /** As on the wire, not unescaped. Of a repeated name, the first. */
  headers: Record<string, string>;
  lines: string[];
  body: Buffer;
  text: string;
}

type Headers = Record<string, string | number>;

export function frame(command: string, headers: Headers = {}, body: string | Uint8Array = "") {
  const lines = Object.entries(headers).map(([name, value]) => `${name}:${value}\n`);
  return Buffer.concat([Buffer.from(`${command}\n${lines.join("")}\n`), Buffer.from(body), Buffer.of(0)]);
}

export class StompClient {
  socket: net.Socket;
  /** Arrived and not yet taken by `next` or `receipt`. */
  frames: TestFrame[] = [];
  beats = 0;
  ended = false;
  connected!: TestFrame;
  #chunks: Buffer[] = [];
  #buffered = 0;
  #needed = 1;
  #receipts = 0;
  #waiters = new Set<() => void>();

  /** Takes a plain or a TLS socket. */
  constructor(socket: net.Socket) {
    this.socket = socket;
    socket.on("data", (chunk: Buffer) => this.#read(chunk));
    socket.on("error", () => {});
    for (const event of ["end", "close"]) {
      socket.on(event, () => {
        this.ended = true;
        this.#wake();
      });
    }
  }

  static async open(port: number, host = "127.0.0.1") {
    const socket = net.connect({ port, host, noDelay: true });
    await once(socket, "connect");
    socket.setNoDelay(true);
    return new StompClient(socket);
  }

  static async connect(port: number, headers: Headers = {}) {
    return (await StompClient.open(port)).handshake(headers);
  }

  async handshake(headers: Headers = {}) {
    this.write("CONNECT", { "accept-version": "1.2", ...headers });
    this.connected = await this.next("CONNECTED");
    return this;
  }

  raw(bytes: string | Uint8Array) {
    this.socket.write(bytes);
  }

  write(command: string, headers: Headers = {}, body: string | Uint8Array = "") {
    this.raw(frame(command, headers, body));
  }

  /** Writes a frame and waits for its receipt, leaving other frames in place. */
  async call(command: string, headers: Headers = {}, body: string | Uint8Array = "") {
    const receipt = `r${++this.#receipts}`;
    this.write(command, { ...headers, receipt }, body);
    const isAnswer = (each: TestFrame) => each.command === "ERROR" || each.headers["receipt-id"] === receipt;
    await this.until(() => this.frames.some(isAnswer), `the receipt of ${command}`);
    const [answer] = this.frames.splice(this.frames.findIndex(isAnswer), 1);
    assert.equal(answer.command, "RECEIPT", `${answer.headers.message}: ${answer.text}`);
  }

  send(destination: string, body: string | Uint8Array = "", headers: Headers = {}) {
    return this.call("SEND", { destination, "content-length": Buffer.byteLength(body), ...headers }, body);
  }

  subscribe(destination: string, headers: Headers = {}) {
    return this.call("SUBSCRIBE", { id: "0", destination, ...headers });
  }

  ack(message: TestFrame) {
    return this.call("ACK", { id: message.headers["message-id"] });
  }

  nack(message: TestFrame, headers: Headers = {}) {
    return this.call("NACK", { id: message.headers["message-id"], ...headers });
  }

  /** A round trip: whatever the server wrote before it is in `frames` afterwards. */
  sync() {
    return this.call("UNSUBSCRIBE", { id: "no-such-subscription" });
  }

  async next(command?: string) {
    await this.until(() => this.frames.length > 0, command ?? "a frame");
    const next = this.frames.shift() as TestFrame;
    if (command)
      assert.equal(next.command, command, `${next.command} ${next.lines.join(" ")} ${next.text.slice(0, 200)}`);
    return next;
  }

  message() {
    return this.next("MESSAGE");
  }

  async messages(count: number) {
    const messages: TestFrame[] = [];
    while (messages.length < count) messages.push(await this.message());
    return messages;
  }

  /** Expects this ERROR next, and then the close. */
  async error(message: string) {
    const error = await this.next("ERROR");
    assert.equal(error.headers.message, message, error.text);
    await this.closed();
    return error;
  }

  closed() {
    return this.until(() => this.ended, "the close");
  }

  destroy() {
    this.socket.destroy();
  }

  /** Checks again whenever something arrives. */
  until(condition: () => boolean, what: string) {
    if (condition()) return Promise.resolve();
    return new Promise<void>((resolve, reject) => {
      const finish = (error?: Error) => {
        clearTimeout(timer);
        this.#waiters.delete(check);
        if (error) reject(error);
        else resolve();
      };
      const check = () => {
        if (condition()) finish();
        else if (this.ended) finish(new Error(`the connection closed while waiting for ${what}`));
      };
      const timer = setTimeout(() => finish(new Error(`gave up waiting for ${what}`)), PATIENCE_MS);
      this.#waiters.add(check);
      check();
    });
  }

  #wake() {
    for (const check of [...this.#waiters]) check();
  }

  #read(chunk: Buffer) {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
    if (this.#buffered < this.#needed) return;
    const bytes = Buffer.concat(this.#chunks);
    let at = 0;
    this.#needed = 1;
    for (;;) {
      for (; bytes[at] === 10; at++) this.beats++;
      const headEnd = bytes.indexOf("\n\n", at);
      if (headEnd < 0) break;
      const [command, ...lines] = bytes.toString("utf8", at, headEnd).split("\n");
      const headers: Record<string, string> = Object.create(null);
      for (const line of lines) headers[line.slice(0, line.indexOf(":"))] ??= line.slice(line.indexOf(":") + 1);
      const length = headers["content-length"];
      const end = length === undefined ? bytes.indexOf(0, headEnd) : headEnd + 2 + Number(length);
      if (end < 0) break;
      if (end >= bytes.length) {
        this.#needed = end + 1 - at;
        break;
      }
      assert.equal(bytes[end], 0, "a frame ends with NUL");
      const body = bytes.subarray(headEnd + 2, end);
      this.frames.push({
        command,
        headers,
        lines,
        body,
        get text() {
          return body.toString();
        },
      });
      at = end + 1;
    }
    this.#chunks = [bytes.subarray(at)];
    this.#buffered = bytes.length - at;
    this.#wake();
  }
}
