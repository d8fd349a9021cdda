import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import { PushedInput } from "../../runtime/node/pushed-input.ts";
import type { Server } from "../../src/server/launch.ts";
import { StompClient } from "../support/stomp-client.ts";

/** Lets the server finish all that it can do without time passing: a commit takes one turn, and may lead to another. */
export async function settle(turns = 6) {
  for (let turn = 0; turn < turns; turn++) await setImmediate();
}

/** A client joined to the server's sessions by memory alone, so that nothing depends on the network's timing. */
export class MemorySocket extends EventEmitter {
  readonly client = new StompClient(this as unknown as Socket);
  /** While true, the server's writes wait. */
  stalled = false;
  readonly #input = new PushedInput({ pause() {}, resume() {} });
  #wakeWriter: (() => void) | undefined;
  #destroyed = false;

  constructor({ sessions }: Server) {
    super();
    const destroy = () => this.destroy();
    const writable = new WritableStream<Uint8Array>({
      write: async (chunk) => {
        if (this.stalled && !this.#destroyed) await new Promise<void>((resolve) => (this.#wakeWriter = resolve));
        if (this.#destroyed) throw new Error("the socket is closed");
        this.emit("data", Buffer.from(chunk));
      },
      close: destroy,
    });
    const remote = { host: "127.0.0.1", port: 1 };
    sessions
      .admit(destroy, remote.host)
      .start({ transport: "tcp", remote, readable: this.#input.readable, writable, destroy });
  }

  write(bytes: string | Uint8Array) {
    this.#input.push(new Uint8Array(Buffer.from(bytes)));
  }

  takeOneWrite() {
    this.#wakeWriter?.();
  }

  unstall() {
    this.stalled = false;
    this.#wakeWriter?.();
  }

  destroy() {
    this.#destroyed = true;
    this.#input.end();
    this.#wakeWriter?.();
    this.emit("close");
  }
}
