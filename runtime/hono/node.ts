// A node:http server, on any runtime. The socket is ours after the handshake, as on the WebSocket port.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { WebSocketConnection } from "../node/websocket/connection.ts";
import { refuse, shakeHands } from "../node/websocket/upgrade.ts";
import type { Upgrader } from "./upgrade.ts";

const OFFER = Symbol("a socket that asks to be upgraded");
const MAX_REFUSAL_LENGTH = 4096;

interface Offer {
  readonly head: Uint8Array;
  state: "unseen" | "seen" | "taken";
}

interface Environment {
  readonly incoming: IncomingMessage;
  readonly [OFFER]?: Offer;
}

interface App {
  fetch(request: Request, environment: never): Response | Promise<Response>;
}

interface HttpServer {
  on(event: "upgrade", listener: (incoming: IncomingMessage, socket: Socket, head: Uint8Array) => void): unknown;
  listenerCount(event: "upgrade"): number;
}

/** node:http keeps WebSocket requests from the app. This passes them on, through its middleware, to their routes. */
export function forwardUpgrades(http: HttpServer, app: App): void {
  http.on("upgrade", async (incoming, socket, head) => {
    socket.on("error", () => socket.destroy());
    const offer: Offer = { head, state: "unseen" };
    const environment: Environment = { incoming, [OFFER]: offer };
    const answer = async (): Promise<[status: number, text: string]> => {
      const response = await app.fetch(requestOf(incoming), environment as never);
      return [response.status, (await response.text()).slice(0, MAX_REFUSAL_LENGTH)];
    };
    const [status, text] = await answer().catch(() => [400, "The request could not be served.\n"] as const);
    // Any other listener has its own routes.
    if (offer.state === "taken" || (offer.state === "unseen" && http.listenerCount("upgrade") > 1)) return;
    refuse(socket, status, text);
    socket.destroySoon();
  });
}

/** Says that the request has reached a route of ours. */
export function claimOffer(environment: unknown): void {
  const offer = (environment as Environment | undefined)?.[OFFER];
  if (offer) offer.state = "seen";
}

export const upgradeOnNode: Upgrader = ({ peer, options, serve }, environment) => {
  const { incoming, [OFFER]: offer } = (environment ?? {}) as Environment;
  if (!offer) return undefined;
  const { socket } = incoming;
  if (shakeHands(incoming, socket)) serve(new WebSocketConnection(socket, peer, offer.head, options));
  else socket.destroySoon();
  offer.state = "taken";
  return new Response(null);
};

function requestOf({ headers, url, socket, method }: IncomingMessage): Request {
  const lines = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
  const { origin } = new URL(`${"encrypted" in socket ? "https" : "http"}://${headers.host}`);
  return new Request(origin + url, { method, headers: lines });
}
