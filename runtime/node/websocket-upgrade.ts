import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import type { WebSocketOptions } from "../../src/runtime.ts";
import type { Arrival } from "./accept.ts";
import { WebSocketConnection } from "./websocket-connection.ts";

/** Best first. The STOMP version itself is agreed by CONNECT. */
const SUBPROTOCOLS = ["v12.stomp", "v11.stomp", "v10.stomp"];

const WHAT_THIS_PORT_IS =
  "This port takes STOMP over WebSocket, on any path. Connect with a WebSocket client such as @stomp/stompjs.\n" +
  "Plain STOMP and the dashboard have ports of their own, which Stompgate prints when it starts.\n";
const FOREIGN_ORIGIN = "Pages from this origin may not connect. To let them, list it in STOMPGATE_WS_ORIGINS.\n";

/** Makes the function that takes an accepted socket through the HTTP upgrade. */
export function createUpgrader(options: WebSocketOptions): (arrival: Arrival) => void {
  const arrivals = new WeakMap<Duplex, Arrival>();
  const webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: options.maxMessageBytes,
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
  });

  const http = createServer((_, response) => {
    response.writeHead(426, { Upgrade: "websocket", Connection: "close", "Content-Type": "text/plain" });
    response.end(WHAT_THIS_PORT_IS);
  });
  http.on("clientError", (_, socket: Duplex) => refuse(socket, 400, WHAT_THIS_PORT_IS));
  http.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    const arrival = arrivals.get(socket) as Arrival;
    const { host, origin = request.headers["sec-websocket-origin"]?.toString() } = request.headers;
    if (!options.allowsOrigin(origin, host)) return refuse(socket, 403, FOREIGN_ORIGIN);
    webSockets.handleUpgrade(request, socket, head, (webSocket) =>
      arrival.start(new WebSocketConnection(webSocket, arrival, options)),
    );
  });

  return (arrival) => {
    if (arrival.socket.destroyed) return;
    arrivals.set(arrival.socket, arrival);
    http.emit("connection", arrival.socket);
  };
}

/** A peer that then keeps the socket open meets the deadline for CONNECT. */
function refuse(socket: Duplex, status: number, text: string): void {
  if (!socket.writable) return void socket.destroy();
  const headers = `Connection: close\r\nContent-Type: text/plain\r\nContent-Length: ${text.length}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`);
  socket.resume();
}
