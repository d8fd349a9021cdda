// Bun.serve's own WebSocket. Its types are spelt out, so that the package needs none of Bun's.
import { StreamConnection } from "../../src/library/stream-connection.ts";
import { PushedInput } from "../node/pushed-input.ts";
import { messageOf, type Upgrade, type Upgrader } from "./upgrade.ts";

interface BunServer {
  upgrade?(request: Request, options: { data: SocketBridge; headers?: Record<string, string> }): boolean;
}

export interface BunSocket {
  readonly data: unknown;
  readonly readyState: number;
  send(message: string | Uint8Array): number;
  getBufferedAmount(): number;
  ping(): unknown;
  close(code: number): void;
  terminate(): void;
}

const OPEN = 1;
const SIGN_OF_LIFE = new Uint8Array(0);

class SocketBridge {
  input: PushedInput | undefined;
  readonly #upgrade: Upgrade;
  #wakeWriter: (() => void) | undefined;
  #cancelPing: (() => void) | undefined;

  constructor(upgrade: Upgrade) {
    this.#upgrade = upgrade;
  }

  open(socket: BunSocket): void {
    const { peer, options, serve } = this.#upgrade;
    this.input = new PushedInput(socket as BunSocket & Record<"pause" | "resume", () => void>);
    const writable = new WritableStream<Uint8Array>({
      write: (frame) => this.#write(socket, frame),
      close: () => socket.close(1000),
    });
    const connection = new StreamConnection({ readable: this.input.readable, writable }, peer);
    const ping = (): void => {
      if (socket.getBufferedAmount() === 0) socket.ping();
      this.#cancelPing = options.clock.after(options.pingIntervalMs, ping);
    };
    if (options.pingIntervalMs > 0) this.#cancelPing = options.clock.after(options.pingIntervalMs, ping);
    void connection.ended.then(() => socket.readyState === OPEN && socket.terminate());
    serve(connection);
  }

  drained(): void {
    this.#wakeWriter?.();
  }

  closed(): void {
    this.#cancelPing?.();
    this.input?.end();
    this.drained();
  }

  /** Bun drops what is sent while too much waits, so nothing is sent while anything does. */
  async #write(socket: BunSocket, frame: Uint8Array): Promise<void> {
    const isSent = socket.send(messageOf(frame)) !== 0;
    while (socket.readyState === OPEN && socket.getBufferedAmount() > 0) {
      await new Promise<void>((resolve) => {
        this.#wakeWriter = resolve;
      });
    }
    if (!isSent || socket.readyState !== OPEN) throw new Error("the WebSocket is closed");
  }
}

const linkOf = ({ data }: BunSocket): SocketBridge => data as SocketBridge;

/** For `Bun.serve({ fetch: app.fetch, websocket })`. */
export const websocket = {
  /** Room for a body of the default limit. */
  maxPayloadLength: 101 * 1024 * 1024,
  /** Heart-beats decide that. */
  idleTimeout: 0,
  open: (socket: BunSocket): void => linkOf(socket).open(socket),
  message: (socket: BunSocket, message: string | Uint8Array): void =>
    linkOf(socket).input?.push(typeof message === "string" ? Buffer.from(message) : message),
  pong: (socket: BunSocket): void => linkOf(socket).input?.push(SIGN_OF_LIFE),
  drain: (socket: BunSocket): void => linkOf(socket).drained(),
  close: (socket: BunSocket): void => linkOf(socket).closed(),
};

export const upgradeOnBun: Upgrader = (upgrade, environment) => {
  const server = environment as BunServer | undefined;
  if (typeof server?.upgrade !== "function") return undefined;
  const { request, protocol } = upgrade;
  const headers = protocol === undefined ? undefined : { "Sec-WebSocket-Protocol": protocol };
  const isUpgraded = server.upgrade(request, { data: new SocketBridge(upgrade), headers });
  return isUpgraded ? new Response(null) : new Response("This is not a WebSocket handshake.\n", { status: 400 });
};
