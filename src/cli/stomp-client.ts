import { once } from "node:events";
import net, { type Socket } from "node:net";
import process from "node:process";
import tls from "node:tls";
import { FrameDecoder } from "../codec/decoder.ts";
import { encodeFrame } from "../codec/encoder.ts";
import { type Command, type Frame, NO_BODY } from "../codec/frame.ts";
import { CLIENT_LIMITS } from "../codec/parser.ts";
import { cannotReach, credentialsOf, endpointOf, type StompValues } from "./options.ts";

const SCHEMES = { tcp: [61613, false], tls: [61614, true], stomp: [61613, false], ssl: [61614, true] } as const;
const CONNECT_TIMEOUT_MS = 30_000;
const HEARTBEAT_MS = 10_000;

/** The command line's STOMP 1.2 connection. It reads only as fast as `next` is called. */
export class StompClient {
  readonly #socket: Socket;
  readonly #chunks: AsyncIterator<Uint8Array>;
  readonly #decoder = new FrameDecoder(CLIENT_LIMITS);
  #frames: Frame[] = [];
  #patienceMs = CONNECT_TIMEOUT_MS;

  private constructor(socket: Socket) {
    this.#socket = socket;
    this.#chunks = socket[Symbol.asyncIterator]();
    socket.setNoDelay(true);
  }

  static async connect(values: StompValues): Promise<StompClient> {
    const endpoint = endpointOf(
      values.url ?? (process.env.KUBEMQ_STOMP_URL || "localhost"),
      "--url (KUBEMQ_STOMP_URL)",
      SCHEMES,
      values,
    );
    const { host, port } = endpoint;
    const socket = endpoint.tls ? tls.connect({ host, port, ...endpoint.tls }) : net.connect({ host, port });
    socket.on("error", () => {});
    try {
      await once(socket, endpoint.tls ? "secureConnect" : "connect", {
        signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS),
      });
    } catch (error) {
      throw cannotReach(endpoint, error);
    }
    const client = new StompClient(socket);
    const credentials = Object.entries(credentialsOf(values)).filter(
      (entry): entry is [string, string] => entry[1] !== undefined,
    );
    client.write("CONNECT", [
      ["accept-version", "1.2"],
      ["host", host],
      ["heart-beat", `0,${HEARTBEAT_MS}`],
      ...credentials,
    ]);
    const serverIntervalMs = Number.parseInt((await client.expect("CONNECTED")).headers.get("heart-beat") ?? "0", 10);
    client.#patienceMs = serverIntervalMs > 0 ? 3 * Math.max(serverIntervalMs, HEARTBEAT_MS) : 0;
    return client;
  }

  /** Of a repeated header the first counts. Frames written in one turn leave together. */
  write(command: Command, headers: readonly (readonly [string, string])[], body = NO_BODY): void {
    const unique = new Map<string, string>();
    for (const [name, value] of headers) if (!unique.has(name)) unique.set(name, value);
    this.#socket.cork();
    this.#socket.write(encodeFrame({ command, headers: unique, body }, "1.2"));
    process.nextTick(() => this.#socket.uncork());
  }

  /** Throws what an ERROR frame says. */
  async next(): Promise<Frame> {
    while (this.#frames.length === 0) {
      if (this.#decoder.failure) throw new Error(`the server's answer is not STOMP: ${this.#decoder.failure.message}`);
      this.#frames = this.#decoder.push(await this.#read());
    }
    const frame = this.#frames.shift() as Frame;
    if (frame.command === "ERROR")
      throw new Error(`${frame.headers.get("message")}: ${new TextDecoder().decode(frame.body)}`);
    return frame;
  }

  /** Skips other frames. */
  async expect(command: Command): Promise<Frame> {
    for (;;) {
      const frame = await this.next();
      if (frame.command === command) return frame;
    }
  }

  /** Resolves once everything sent has taken effect. */
  async disconnect(): Promise<void> {
    this.requestDisconnect();
    while (!isGoodbye(await this.next()));
  }

  requestDisconnect(): void {
    this.write("DISCONNECT", [["receipt", GOODBYE]]);
  }

  async #read(): Promise<Uint8Array> {
    const silence = new Error(`the server was silent for ${this.#patienceMs / 1000} s`);
    const timer = this.#patienceMs > 0 ? setTimeout(() => this.#socket.destroy(silence), this.#patienceMs) : undefined;
    try {
      const { done, value } = await this.#chunks.next();
      if (done) throw new Error("the server closed the connection");
      return value;
    } finally {
      clearTimeout(timer);
    }
  }
}

const GOODBYE = "goodbye";

export function isGoodbye({ command, headers }: Frame): boolean {
  return command === "RECEIPT" && headers.get("receipt-id") === GOODBYE;
}
