import type { Socket } from "bun";
import type { Address, Listener } from "../../src/access/network/listener.ts";
import { KEEP_ALIVE_MS } from "../../src/server/runtime.ts";
import type { Admit, Connection } from "../../src/session/connection.ts";
import { PushedInput } from "../node/pushed-input.ts";

class BunConnection implements Connection {
  readonly transport = "tcp";
  readonly remote: Connection["remote"];
  readonly input: PushedInput;
  readonly readable: ReadableStream<Uint8Array>;
  readonly writable: WritableStream<Uint8Array>;
  readonly #socket: Socket<BunConnection>;
  #wakeWriter: (() => void) | undefined;
  #closed = false;

  constructor(socket: Socket<BunConnection>) {
    this.#socket = socket;
    this.remote = { host: socket.remoteAddress, port: socket.remotePort };
    this.input = new PushedInput(socket);
    this.readable = this.input.readable;
    this.writable = new WritableStream<Uint8Array>({
      write: (chunk) => this.#write(chunk),
      close: () => socket.shutdown(),
    });
  }

  destroy(): void {
    this.#socket.close();
    this.released();
  }

  drained(): void {
    this.#wakeWriter?.();
    this.#wakeWriter = undefined;
  }

  released(): void {
    this.#closed = true;
    this.input.end();
    this.drained();
  }

  #write(chunk: Uint8Array): Promise<void> | undefined {
    const taken = this.#closed ? -1 : this.#socket.write(chunk);
    if (taken < 0) throw new Error("the socket is closed");
    if (taken === chunk.length) return undefined;
    const room = new Promise<void>((resolve) => {
      this.#wakeWriter = resolve;
    });
    return room.then(() => this.#write(chunk.subarray(taken)));
  }
}

export async function listenTcp(address: Address, admit: Admit): Promise<Listener> {
  const server = Bun.listen<BunConnection>({
    hostname: address.host,
    port: address.port,
    allowHalfOpen: true,
    exclusive: true,
    socket: {
      binaryType: "uint8array",
      open(socket) {
        socket.setNoDelay(true);
        socket.setKeepAlive(true, KEEP_ALIVE_MS);
        const connection = new BunConnection(socket);
        socket.data = connection;
        admit(() => connection.destroy(), connection.remote.host).start(connection);
      },
      data: (socket, chunk) => socket.data.input.push(chunk),
      drain: (socket) => socket.data.drained(),
      end: (socket) => socket.data.input.end(),
      close: (socket) => socket.data.released(),
      error: (socket) => socket.data.destroy(),
    },
  });
  return { port: server.port, close: async () => server.stop() };
}
