import type { Socket } from "node:net";
import type { Connection, Transport } from "../../src/session/connection.ts";
import { PushedInput } from "./pushed-input.ts";

/** Wraps a plain or TLS socket, which must have been opened with `allowHalfOpen`. */
export function socketConnection(socket: Socket, transport: Transport, certificateName?: string): Connection {
  const input = new PushedInput(socket);
  let failWrite: ((error: Error) => void) | undefined;
  const release = (): void => {
    input.end();
    failWrite?.(new Error("the socket is closed"));
  };
  socket.setNoDelay(true);
  socket.on("data", (chunk: Uint8Array) => input.push(chunk));
  socket.on("end", () => input.end());
  socket.on("error", release);
  socket.on("close", release);

  const writable = new WritableStream<Uint8Array>({
    write: (chunk) =>
      new Promise((resolve, reject) => {
        failWrite = reject;
        // A destroyed socket reports success for the write that it abandoned.
        socket.write(chunk, (error) =>
          error || socket.destroyed ? reject(error ?? new Error("the socket is closed")) : resolve(),
        );
      }),
    close: () => void socket.end(),
  });

  return {
    transport,
    remote: { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 },
    certificateName,
    readable: input.readable,
    writable,
    destroy() {
      socket.destroy();
      release();
    },
  };
}
