import { setImmediate, setTimeout } from "node:timers/promises";
import type { Address, Listener } from "../../src/access/network/listener.ts";
import { ACCEPT_BACKLOG } from "../../src/server/runtime.ts";
import type { Admit, Connection } from "../../src/session/connection.ts";

// A waiting read holds its buffer, so a quiet connection gets a small one and a busy one a large one.
const MIN_READ_BYTES = 2 * 1024;
const MAX_READ_BYTES = 256 * 1024;
const ACCEPT_RETRY_MS = 100;
const PEER_LEFT = [Deno.errors.NotConnected, Deno.errors.ConnectionAborted, Deno.errors.ConnectionReset];

/** Deno carries out about 128 reads and writes in a round of its event loop. The oldest of the rest can wait for ever. */
const FULL_ROUND = 64;
const MAX_ROUNDS = 32;
/** A timer can fire with no round before it, so one quiet round does not show that the unfinished writes are blocked. */
const QUIET_ROUNDS = 3;
let operations = 0;
let unfinishedWrites = 0;

/** It takes a timer to make Deno ask the system which sockets are ready. */
export async function afterSockets(resume: () => void): Promise<void> {
  for (let round = 0, quiet = 0; round < MAX_ROUNDS && quiet < (unfinishedWrites > 0 ? QUIET_ROUNDS : 1); round++) {
    const before = operations;
    await setTimeout(0);
    quiet = operations - before < FULL_ROUND ? quiet + 1 : 0;
  }
  resume();
}

async function writeAll(socket: Deno.TcpConn, chunk: Uint8Array): Promise<void> {
  unfinishedWrites++;
  try {
    for (let taken = 0; taken < chunk.length; operations++) taken += await socket.write(chunk.subarray(taken));
  } finally {
    unfinishedWrites--;
  }
}

/** Not `socket.readable`, which closes the whole socket when the peer half-closes. */
function readFrom(socket: Deno.TcpConn): ReadableStream<Uint8Array> {
  let buffer = new Uint8Array(MIN_READ_BYTES);
  let filled = false;
  const source = {
    async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
      // A read that finds data waiting resolves at once, so a busy peer would keep every other one out.
      if (filled) await setImmediate();
      const count = await socket.read(buffer).catch(() => null);
      operations++;
      if (count === null) return controller.close();
      controller.enqueue(buffer.slice(0, count));
      filled = count === buffer.length;
      if (filled && count < MAX_READ_BYTES) buffer = new Uint8Array(count * 2);
      else if (count < buffer.length / 8 && buffer.length > MIN_READ_BYTES) buffer = new Uint8Array(buffer.length / 2);
    },
  };
  return new ReadableStream<Uint8Array>(source, { highWaterMark: 0 });
}

function denoConnection(socket: Deno.TcpConn): Connection {
  let open = true;
  socket.setNoDelay(true);
  socket.setKeepAlive(true);
  return {
    transport: "tcp",
    remote: { host: socket.remoteAddr.hostname, port: socket.remoteAddr.port },
    readable: readFrom(socket),
    writable: new WritableStream<Uint8Array>({
      write: (chunk) => writeAll(socket, chunk),
      close: () => socket.closeWrite(),
    }),
    destroy() {
      if (open) socket.close();
      open = false;
    },
  };
}

export async function listenTcp(address: Address, admit: Admit): Promise<Listener> {
  const server = Deno.listen({ hostname: address.host, port: address.port, tcpBacklog: ACCEPT_BACKLOG });
  let open = true;
  const accepting = (async () => {
    while (open) {
      let socket: Deno.TcpConn | undefined;
      try {
        socket = await server.accept();
        const connection = denoConnection(socket);
        admit(connection.destroy, connection.remote.host).start(connection);
      } catch (error) {
        // A failed accept must not stop the listener, and only a shortage, of descriptors say, is worth waiting out.
        socket?.close();
        const peerLeft = PEER_LEFT.some((kind) => error instanceof kind);
        if (open && !socket && !peerLeft) await setTimeout(ACCEPT_RETRY_MS);
      }
    }
  })();
  return {
    port: server.addr.port,
    close() {
      if (open) server.close();
      open = false;
      return accepting;
    },
  };
}
