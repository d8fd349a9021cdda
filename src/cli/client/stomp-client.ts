import { once } from "node:events";
import net, { type Socket } from "node:net";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { FrameDecoder } from "../../codec/decoder.ts";
import { encodeFrame } from "../../codec/encoder.ts";
import { type Command, type Frame, NO_BODY } from "../../codec/frame.ts";
import { CLIENT_LIMITS } from "../../codec/parser/parser.ts";
import { type ServerEndpoint, Unreachable } from "../endpoint.ts";
import { Interrupted, interruptible } from "../signals.ts";
import { accountIn, type StompAccount, type StompFlags } from "./options.ts";

const CONNECT_TIMEOUT_MS = 30_000;
const HEARTBEAT_MS = 10_000;
/** After a failure or a signal, how long to wait for the server, or for a full pipe. */
const STOP_PATIENCE_MS = 5000;
const GOODBYE = "goodbye";

/** An ERROR frame. */
export class ErrorFrame extends Error {
  readonly title: string;
  /** The receipt that the refused frame asked for, if the server says. */
  readonly receipt: string | undefined;

  constructor({ headers, body }: Frame) {
    super(`${headers.get("message")}: ${new TextDecoder().decode(body)}`);
    this.title = headers.get("message") ?? "";
    this.receipt = headers.get("receipt-id");
  }
}

/** The command line's STOMP 1.2 connection. It reads only as fast as `expect` is called. */
export class StompClient {
  /** How many frames the server has confirmed, the DISCONNECT apart. */
  receipts = 0;
  /** How the server names itself. */
  server = "";
  readonly #socket: Socket;
  readonly #chunks: AsyncIterator<Uint8Array>;
  readonly #decoder = new FrameDecoder(CLIENT_LIMITS);
  #frames: Frame[] = [];
  #patienceMs = CONNECT_TIMEOUT_MS;
  #reading: Promise<void> | undefined;
  #step: Promise<unknown> | undefined;
  #state: "open" | "stopping" | "leaving" | "left" = "open";

  private constructor(socket: Socket) {
    this.#socket = socket;
    this.#chunks = socket[Symbol.asyncIterator]();
    socket.setNoDelay(true);
  }

  /** Connects and logs in. The caller must end with `stop`. */
  static async open(account: StompAccount): Promise<StompClient> {
    const client = await StompClient.#connect(account.endpoint);
    await client.#logIn(account);
    return client;
  }

  static async #connect(endpoint: ServerEndpoint): Promise<StompClient> {
    const { host, port } = endpoint;
    const socket = endpoint.tls ? tls.connect({ host, port, ...endpoint.tls }) : net.connect({ host, port });
    socket.on("error", () => {});
    try {
      await once(socket, endpoint.tls ? "secureConnect" : "connect", {
        signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS),
      });
    } catch (error) {
      throw new Unreachable(endpoint, error);
    }
    return new StompClient(socket);
  }

  /** Connects, does the work, and leaves with a DISCONNECT however that ends. A signal rejects with `Interrupted`. */
  static async use<T>(flags: StompFlags, work: (client: StompClient) => Promise<T>): Promise<T> {
    const account = accountIn(flags);
    const client = await StompClient.#connect(account.endpoint);
    const visit = async (): Promise<T> => {
      await client.#logIn(account);
      const result = await work(client);
      await client.leave();
      return result;
    };
    try {
      return await interruptible(visit());
    } catch (error) {
      await client.stop();
      throw error;
    }
  }

  /** For work that usually ends with a signal. The signal is no failure, unless a step or the DISCONNECT is unfinished. */
  static async useUntilStopped(flags: StompFlags, work: (client: StompClient) => Promise<void>): Promise<void> {
    let used: StompClient | undefined;
    try {
      await StompClient.use(flags, (client) => {
        used = client;
        return work(client);
      });
    } catch (error) {
      if (!(error instanceof Interrupted && used && used.#state === "left" && !used.#step)) throw error;
    }
  }

  /** Does something that a signal should not cut in two, such as printing a message and acknowledging it. */
  async step(action: () => Promise<void>): Promise<void> {
    if (this.#state !== "open") throw new Error("the connection is closing");
    this.#step = action();
    await this.#step;
    this.#step = undefined;
  }

  /** Of a repeated header the first counts. Frames written in one turn leave together. */
  write(command: Command, headers: readonly (readonly [string, string])[], body = NO_BODY, isText = false): void {
    if (this.#state === "leaving" || this.#state === "left") return;
    const unique = new Map<string, string>();
    for (const [name, value] of headers) if (!unique.has(name)) unique.set(name, value);
    this.#socket.cork();
    this.#socket.write(encodeFrame({ command, headers: unique, body }, "1.2", isText));
    process.nextTick(() => this.#socket.uncork());
  }

  /** Whether part of a large message has come, and not yet the rest. */
  get isMidFrame(): boolean {
    return this.#decoder.unfinishedBodyBytes > 0;
  }

  /** Skips frames of other kinds, and throws what an ERROR frame says. */
  async expect(...commands: Command[]): Promise<Frame> {
    for (;;) {
      const frame = this.#take();
      if (frame && commands.includes(frame.command)) return frame;
      if (!frame) await this.#readMore();
    }
  }

  async #logIn({ vhost: host, login, passcode }: StompAccount): Promise<void> {
    // With no `host`, each broker chooses the virtual host. The server's own name would be taken for one.
    const credentials = Object.entries({ host, login, passcode }).filter(
      (entry): entry is [string, string] => entry[1] !== undefined,
    );
    this.write("CONNECT", [["accept-version", "1.2"], ["heart-beat", `0,${HEARTBEAT_MS}`], ...credentials]);
    const { headers } = await this.expect("CONNECTED");
    this.server = headers.get("server") ?? "";
    const serverIntervalMs = Number.parseInt(headers.get("heart-beat") ?? "0", 10);
    this.#patienceMs = serverIntervalMs > 0 ? 3 * Math.max(serverIntervalMs, HEARTBEAT_MS) : 0;
  }

  /** Resolves once everything sent has taken effect. */
  async leave(): Promise<void> {
    this.write("DISCONNECT", [["receipt", GOODBYE]]);
    if (this.#state !== "left") this.#state = "leaving";
    while (this.#state === "leaving") if (!this.#take()) await this.#readMore();
  }

  async stop(): Promise<void> {
    const briefly = (wait: Promise<unknown> | undefined): Promise<unknown> =>
      Promise.race([wait?.catch(() => {}), sleep(STOP_PATIENCE_MS)]);
    if (this.#state === "open") this.#state = "stopping";
    await briefly(this.#step);
    if (!this.#socket.destroyed) await briefly(this.leave());
  }

  #take(): Frame | undefined {
    const frame = this.#frames.shift();
    if (frame?.command !== "ERROR") return frame;
    this.#socket.destroy();
    throw new ErrorFrame(frame);
  }

  /** After a signal, the interrupted work may still wait for a frame while `stop` waits too. They share one read. */
  #readMore(): Promise<void> {
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  async #read(): Promise<void> {
    if (this.#decoder.failure) throw new Error(`the server's answer is not STOMP: ${this.#decoder.failure.message}`);
    const silence = new Error(`the server was silent for ${this.#patienceMs / 1000} s`);
    const timer = this.#patienceMs > 0 ? setTimeout(() => this.#socket.destroy(silence), this.#patienceMs) : undefined;
    const { done, value } = await this.#chunks.next().finally(() => clearTimeout(timer));
    if (done) throw new Error("the server closed the connection");
    this.#frames = this.#decoder.push(value);
    for (const { command, headers } of this.#frames) {
      if (command !== "RECEIPT") continue;
      if (headers.get("receipt-id") === GOODBYE) this.#state = "left";
      else this.receipts++;
    }
  }
}
