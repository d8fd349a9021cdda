// Deno.serve's own WebSocket. It cannot be paused, and does not say when it has room again.
import { setTimeout } from "node:timers/promises";
import { StreamConnection } from "../../src/library/stream-connection.ts";
import { ProtocolError } from "../../src/profiles/refusals.ts";
import { messageOf, type Upgrader } from "./upgrade.ts";

type UpgradeWebSocket = (request: Request, options: object) => { socket: WebSocket; response: Response };

/** Input that the session has not got to. One larger message may pass alone. */
const MAX_UNREAD_BYTES = 16 * 1024 * 1024;
/** Roughly what a waiting message costs besides its bytes. */
const MESSAGE_BYTES = 64;
/** About what the system itself would take from a socket without sending it. */
const MAX_UNSENT_BYTES = 64 * 1024;
const LONGEST_POLL_MS = 100;

export const upgradeOnDeno: Upgrader = ({ request, protocol, peer, serve }, environment) => {
  const { Deno } = globalThis as { Deno?: { upgradeWebSocket: UpgradeWebSocket } };
  if (!Deno || !(environment as { remoteAddr?: object } | undefined)?.remoteAddr) return undefined;
  const { socket, response } = Deno.upgradeWebSocket(request, {});
  // Its own option fails on a list with no spaces in it.
  if (protocol) response.headers.set("Sec-WebSocket-Protocol", protocol);
  socket.binaryType = "arraybuffer";
  socket.addEventListener("open", () => {
    const connection = new StreamConnection({ readable: inputOf(socket), writable: outputOf(socket) }, peer);
    void connection.ended.then(() => socket.close());
    serve(connection);
  });
  return response;
};

function inputOf(socket: WebSocket): ReadableStream<Uint8Array> {
  let state: "open" | "overrun" | "ended" = "open";
  const advice =
    "This connection sent faster than the server could take it, and this WebSocket cannot be paused. Ask for receipts, and wait for them.";
  return new ReadableStream<Uint8Array>(
    {
      start(input) {
        socket.addEventListener("message", ({ data }) => {
          if (state === "open" && (input.desiredSize ?? 0) <= 0) state = "overrun";
          if (state === "open") input.enqueue(Buffer.from(data as string));
        });
        socket.addEventListener("close", () => {
          if (state !== "ended") input.close();
          state = "ended";
        });
      },
      pull(input) {
        if (state !== "overrun" || input.desiredSize !== MAX_UNREAD_BYTES) return;
        state = "ended";
        input.error(new ProtocolError("limit exceeded", advice));
      },
      cancel() {
        state = "ended";
      },
    },
    { highWaterMark: MAX_UNREAD_BYTES, size: (chunk) => MESSAGE_BYTES + (chunk?.length ?? 0) },
  );
}

function outputOf(socket: WebSocket): WritableStream<Uint8Array> {
  const drainTo = async (bytes: number): Promise<void> => {
    for (let waitMs = 1; socket.readyState === socket.OPEN && socket.bufferedAmount > bytes; waitMs *= 2)
      await setTimeout(Math.min(waitMs, LONGEST_POLL_MS));
    if (socket.readyState !== socket.OPEN) throw new Error("the WebSocket is closed");
  };
  return new WritableStream<Uint8Array>({
    write(frame) {
      if (socket.readyState === socket.OPEN) socket.send(messageOf(frame) as string);
      return drainTo(MAX_UNSENT_BYTES);
    },
    close: () => drainTo(0).then(() => socket.close(1000)),
  });
}
