// A node:http server, on any runtime. The socket is ours after the handshake, as on the WebSocket port.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import { WebSocketConnection } from "../node/websocket/connection.ts";
import { refuse, shakeHands } from "../node/websocket/upgrade.ts";
import type { Upgrader } from "./upgrade.ts";

const OFFER = Symbol("a socket that asks to be upgraded");
const MAX_REFUSAL_LENGTH = 4096;
/** How long they have to answer a request that reached no route of ours. */
const OTHER_LISTENERS_MS = 3000;

interface PendingUpgrade {
  readonly head: Uint8Array;
  state: "unseen" | "seen" | "taken";
}

interface NodeBindings {
  readonly incoming: IncomingMessage;
  readonly [OFFER]?: PendingUpgrade;
}

interface FetchApp {
  fetch(request: Request, environment: never): Response | Promise<Response>;
}

interface HttpServer {
  on(event: "upgrade", listener: (incoming: IncomingMessage, socket: Socket, head: Uint8Array) => void): unknown;
  listenerCount(event: "upgrade"): number;
  emit(event: string, socket: Socket): unknown;
  shouldUpgradeCallback?: (incoming: IncomingMessage) => boolean;
}

/** node:http keeps WebSocket requests from the app. This passes them on, through its middleware, to their routes. */
export function forwardUpgrades(http: HttpServer, app: FetchApp): void {
  const isShared = (): boolean => http.listenerCount("upgrade") > 1;
  // Any listener makes node:http hand over every offer to upgrade, such as the h2c that curl and Java put on a POST.
  const wanted = http.shouldUpgradeCallback;
  if (wanted) http.shouldUpgradeCallback = (each) => (isWebSocket(each) || isShared()) && wanted.call(http, each);
  http.on("upgrade", async (incoming, socket, head) => {
    if (!isWebSocket(incoming)) return isShared() || giveBack(http, incoming, socket, head);
    const { bytesWritten } = socket;
    socket.on("error", () => socket.destroy());
    const offer: PendingUpgrade = { head, state: "unseen" };
    const environment: NodeBindings = { incoming, [OFFER]: offer };
    const answer = async (): Promise<[status: number, text: string]> => {
      const response = await app.fetch(requestOf(incoming), environment as never);
      return [response.status, (await response.text()).slice(0, MAX_REFUSAL_LENGTH)];
    };
    const [status, text] = await answer().catch(() => [400, "The request could not be served.\n"] as const);
    if (offer.state === "taken") return;
    if (offer.state === "unseen" && isShared()) await setTimeout(OTHER_LISTENERS_MS, undefined, { ref: false });
    if (socket.bytesWritten > bytesWritten) return;
    refuse(socket, status, text);
    socket.destroySoon();
  });
}

function isWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === "websocket";
}

/** Has the server read the request again, without its offer. */
function giveBack(http: HttpServer, incoming: IncomingMessage, socket: Socket, head: Uint8Array): void {
  const { method, url, httpVersion, rawHeaders } = incoming;
  const lines = rawHeaders.map((name, at) =>
    at % 2 || /^upgrade$/i.test(name) ? "" : `${name}: ${rawHeaders[at + 1]}\r\n`,
  );
  socket.unshift(
    Buffer.concat([Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join("")}\r\n`, "latin1"), head]),
  );
  http.emit("encrypted" in socket ? "secureConnection" : "connection", socket);
  socket.resume();
}

/** Says that the request has reached a route of ours. */
export function claimOffer(environment: unknown): void {
  const offer = (environment as NodeBindings | undefined)?.[OFFER];
  if (offer) offer.state = "seen";
}

export const upgradeOnNode: Upgrader = ({ peer, options, serve }, environment) => {
  const { incoming, [OFFER]: offer } = (environment ?? {}) as NodeBindings;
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
