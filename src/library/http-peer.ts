import type { Socket } from "node:net";
import type { Address } from "../access/network/listener.ts";
import { isLoopback } from "../access/network/origins.ts";

/** The second argument of a fetch handler, as each runtime's HTTP server makes it. */
interface FetchEnvironment {
  readonly incoming?: { readonly socket: Socket; readonly url?: string };
  readonly remoteAddr?: { readonly hostname?: string; readonly port?: number };
  /** Where Bun listens. */
  readonly address?: { readonly address?: string };
  requestIP?(request: Request): { readonly address: string; readonly port: number } | null;
}

/** The other end of the socket that a request came on, if the server says. */
export function peerOf(request: Request, environment: unknown): Address | undefined {
  const given = (environment ?? {}) as FetchEnvironment;
  const { incoming, remoteAddr } = given;
  const asked = given.requestIP?.(request);
  // Bun does not know a request that has been copied, as mounting does. Its peer may then be anyone who can connect.
  const anyone = isLoopback(given.address?.address ?? "") ? given.address?.address : "unknown";
  const host = incoming?.socket.remoteAddress ?? remoteAddr?.hostname ?? (asked === null ? anyone : asked?.address);
  return host ? { host, port: incoming?.socket.remotePort ?? remoteAddr?.port ?? asked?.port ?? 0 } : undefined;
}

/** The path as it was before mounting took its prefix off. Only `node:http` tells. */
export function pathSentIn(environment: unknown): string | undefined {
  return (environment as FetchEnvironment | undefined)?.incoming?.url?.split("?")[0];
}
