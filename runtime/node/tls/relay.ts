// Deno's node:tls has two faults. While a socket is paused it goes on reading, into memory and without limit. And if
// the peer's end arrives during a pause, it is never reported. Relaying the bytes ourselves gives us the plain socket
// to pause, and to hear the end from.
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { createServer, type TLSSocket, type TlsOptions } from "node:tls";

/** All that is left to decrypt is in memory by then, so this only has to outlast a few turns of the event loop. */
const QUIET_MS = 10;

/** Calls `onSecure` once the handshake is done. If that fails, `plain` is closed. */
export function relayTls(plain: Socket, options: TlsOptions, onSecure: (secure: TLSSocket) => void): void {
  const relay = new Duplex({
    read() {},
    write: (chunk: Buffer, _, done) => plain.write(chunk, done),
    final: (done) => plain.end(done),
    destroy(error, done) {
      plain.destroy();
      done(error);
    },
  });
  relay.on("error", () => plain.destroy());
  plain.on("data", (chunk: Buffer) => relay.push(chunk));

  const server = createServer(options, (secure) => {
    for (const name of ["remoteAddress", "remotePort", "localAddress"] as const)
      Object.defineProperty(secure, name, { value: plain[name] });
    plain.allowHalfOpen = true;
    plain.once("end", () => endWhenDrained(secure));
    plain.once("close", (failed) => (failed || !plain.readableEnded) && secure.destroy());
    secure.once("close", () => plain.destroy());
    secure.on("pause", () => plain.pause());
    secure.on("resume", () => secure.isPaused() || plain.resume());
    onSecure(secure);
  });
  server.on("tlsClientError", () => plain.destroy());
  plain.once("close", () => plain.allowHalfOpen || relay.destroy());
  server.emit("connection", relay);
  plain.resume();
}

function endWhenDrained(secure: TLSSocket): void {
  let busy = true;
  const noteBusy = (): void => {
    busy = true;
  };
  secure.on("data", noteBusy).on("resume", noteBusy);
  const check = (): void => {
    if (secure.destroyed || secure.readableEnded) return;
    if (secure.isPaused()) secure.once("resume", () => setTimeout(check, QUIET_MS));
    else if (busy) setTimeout(check, QUIET_MS);
    else secure.push(null);
    busy = false;
  };
  check();
}
