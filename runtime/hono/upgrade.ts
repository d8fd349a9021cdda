import { isUtf8 } from "node:buffer";
import type { WebSocketOptions } from "../../src/server/runtime.ts";
import type { Connection, PeerInfo } from "../../src/session/connection.ts";

/** A request that may become a WebSocket. */
export interface Upgrade {
  readonly request: Request;
  readonly protocol: string | undefined;
  readonly peer: PeerInfo;
  readonly options: WebSocketOptions;
  /** Hands the open socket to the server. */
  serve(connection: Connection): void;
}

/** One HTTP server's way to do it. Gives nothing if the request did not come through that kind of server. */
export type Upgrader = (upgrade: Upgrade, environment: unknown) => Response | undefined;

const fromUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** Text if it is UTF-8, since a browser would close on any other. */
export function messageOf(frame: Uint8Array): string | Uint8Array {
  return isUtf8(frame) ? fromUtf8.decode(frame) : frame;
}
