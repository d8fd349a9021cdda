import type { Socket } from "node:net";
import type { Address } from "../access/listener.ts";

/** The second argument of a fetch handler, as each runtime's HTTP server makes it. */
interface Environment {
  readonly incoming?: { readonly socket: Socket };
  readonly remoteAddr?: { readonly hostname?: string; readonly port?: number };
  requestIP?(request: Request): { readonly address: string; readonly port: number } | null;
}

/** The other end of the socket that a request came on, if the server says. */
export function peerOf(request: Request, environment: unknown): Address | undefined {
  const given = (environment ?? {}) as Environment;
  const { incoming, remoteAddr } = given;
  const asked = given.requestIP?.(request);
  const host = incoming?.socket.remoteAddress ?? remoteAddr?.hostname ?? asked?.address;
  return host ? { host, port: incoming?.socket.remotePort ?? remoteAddr?.port ?? asked?.port ?? 0 } : undefined;
}
