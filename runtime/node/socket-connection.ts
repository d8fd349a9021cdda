import type { Socket } from "node:net";
import type { Connection, Transport } from "../../src/session/connection.ts";
import { PushedInput } from "./pushed-input.ts";
import { SocketOutput } from "./socket-output.ts";

/** Wraps a plain or TLS socket, which must have been opened with `allowHalfOpen`. */
export function socketConnection(socket: Socket, transport: Transport): Connection {
  const input = new PushedInput(socket);
  const output = new SocketOutput(socket);
  const release = (): void => {
    input.end();
    output.abandon();
  };
  socket.on("data", (chunk: Uint8Array) => input.push(chunk));
  socket.on("end", () => input.end());
  socket.on("error", release);
  socket.on("close", release);

  const writable = new WritableStream<Uint8Array>({
    write: (chunk) => output.write(chunk),
    close: () => void socket.end(),
  });

  return {
    transport,
    remote: { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 },
    readable: input.readable,
    writable,
    destroy() {
      socket.destroy();
      release();
    },
  };
}
