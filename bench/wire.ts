// The load's connections. They do the least that still counts every message, so that the server is what is measured.
import { Buffer } from "node:buffer";

export interface Target {
  readonly protocol: "stomp" | "nats";
  readonly transport: "tcp" | "tls" | "ws";
  readonly port: number;
}

/** Called with where a frame lies in `bytes`. A body here never holds a NUL or a line end. */
export type FrameHandler = (bytes: Buffer, start: number, end: number) => void;

const LF = 10;
const CR = 13;
const [E, M, P] = Buffer.from("EMP");
const ANSWER_TIMEOUT_MS = 60_000;

export class Wire {
  /** MESSAGE frames, or NATS's MSG. */
  onMessage: FrameHandler = () => {};
  /** Any other frame. */
  onOther: FrameHandler = () => {};
  /** After all the frames of one read. */
  onRead: () => void = () => {};
  failure: Error | undefined;
  readonly #nats: boolean;
  #rest: Buffer[] = [];
  #send: (bytes: Uint8Array) => void = () => {};
  #close: () => void = () => {};

  private constructor(target: Target) {
    this.#nats = target.protocol === "nats";
  }

  static async connect(target: Target): Promise<Wire> {
    const wire = new Wire(target);
    await (target.transport === "ws" ? wire.#openWebSocket(target) : wire.#openSocket(target));
    const login = "accept-version:1.2\nhost:/\nlogin:guest\npasscode:guest";
    await wire.ask(wire.#nats ? 'CONNECT {"verbose":false}\r\nPING\r\n' : `CONNECT\n${login}\n\n\0`);
    return wire;
  }

  write(data: string | Uint8Array): void {
    this.#send(typeof data === "string" ? Buffer.from(data) : data);
  }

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
        ? `SUB ${destination} 1\r\nPING\r\n`
        : `SUBSCRIBE\nid:1\ndestination:${destination}\n${headers}receipt:s\n\n\0`,
    );
  }

  close(): void {
    this.#close();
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
        data: (_, chunk) => this.#read(chunk),
        drain: () => flush(),
        close: () => this.#fail("the server closed the connection"),
      },
    });
    socket.setNoDelay(true);
    this.#send = (bytes) => void (unsent.push(bytes) === 1 && flush());
    this.#close = () => void socket.end();
  }

  async #openWebSocket({ port }: Target): Promise<void> {
    const socket = new WebSocket(`ws://127.0.0.1:${port}`, "v12.stomp");
    socket.onmessage = ({ data }) => this.#read(Buffer.from(data));
    socket.onclose = () => this.#fail("the server closed the connection");
    await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
    this.#send = (bytes) => socket.send(bytes as Uint8Array<ArrayBuffer>);
    this.#close = () => socket.close();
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
      if (end >= 0 && this.#nats && kind === M) end = bytes.indexOf(LF, end + 1);
      if (end < 0) break;
      if (kind === M) this.onMessage(bytes, start, end);
      else if (kind === E) this.#fail(bytes.toString("utf8", start, end));
      else if (!this.#nats || bytes.toString("latin1", start, start + 4) === "PONG") this.onOther(bytes, start, end);
      else if (kind === P) this.write("PONG\r\n");
      start = end + 1;
    }
    this.#rest = start < bytes.length ? [bytes.subarray(start)] : [];
    this.onRead();
  }
}
