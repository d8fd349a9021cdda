import type { Socket } from "node:net";
import { SmallSet } from "../../src/broker/primitives/small-set.ts";

/** Writes to a socket, and tells for each write whether the socket took it. */
export class SocketOutput {
  readonly #socket: Socket;
  readonly #unfinished = new SmallSet<(error: Error) => void>();

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  write(chunk: Uint8Array): Promise<void> {
    const socket = this.#socket;
    return new Promise((resolve, reject) => {
      // Writing after the end would destroy the socket, and with it what is still on its way.
      if (!socket.writable) return reject(closed());
      this.#unfinished.add(reject);
      socket.write(chunk, (error) => {
        this.#unfinished.delete(reject);
        // A destroyed socket reports success for the write that it abandoned.
        if (error || socket.destroyed) reject(error ?? closed());
        else resolve();
      });
    });
  }

  /** The socket is gone, and may never call back. */
  abandon(): void {
    for (const reject of this.#unfinished) reject(closed());
  }
}

function closed(): Error {
  return new Error("the socket is closed");
}
