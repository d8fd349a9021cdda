import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { WebSocketOptions } from "../../../src/runtime.ts";
import type { Arrival } from "../accept.ts";
import { WebSocketConnection } from "./connection.ts";

/** Best first. The STOMP version itself is agreed by CONNECT. */
const SUBPROTOCOLS = ["v12.stomp", "v11.stomp", "v10.stomp"];

/** 8 is a draft that differs only in the name of its origin header. */
const VERSIONS = ["13", "8"];
const KEY = /^[+/0-9A-Za-z]{22}==$/;
const KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

const WHAT_THIS_PORT_IS =
  "This port takes STOMP over WebSocket, on any path. Connect with a WebSocket client such as @stomp/stompjs.\n" +
  "Plain STOMP and the dashboard have ports of their own, which Stompgate prints when it starts.\n";
const FOREIGN_ORIGIN = "Pages from this origin may not connect. To let them, list it in STOMPGATE_WS_ORIGINS.\n";

/** Makes the function that takes an accepted socket through the HTTP upgrade. */
export function createUpgrader(options: WebSocketOptions): (arrival: Arrival) => void {
  const arrivals = new WeakMap<Duplex, Arrival>();

  const http = createServer((_, response) => {
    response.writeHead(426, { Upgrade: "websocket", Connection: "close", "Content-Type": "text/plain" });
    response.end(WHAT_THIS_PORT_IS);
  });
  http.on("clientError", (_, socket: Duplex) => refuse(socket, 400, WHAT_THIS_PORT_IS));
  http.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    const arrival = arrivals.get(socket) as Arrival;
    const { host, origin = request.headers["sec-websocket-origin"]?.toString() } = request.headers;
    if (!options.allowsOrigin(origin, host)) return refuse(socket, 403, FOREIGN_ORIGIN);
    const problem = problemIn(request);
    if (problem) return refuse(socket, 400, problem);
    if (!socket.readable || !socket.writable) return void socket.destroy();
    socket.write(acceptance(request));
    arrival.start(new WebSocketConnection(arrival, head, options));
  });

  return (arrival) => {
    if (arrival.socket.destroyed) return;
    arrivals.set(arrival.socket, arrival);
    http.emit("connection", arrival.socket);
  };
}

function problemIn({ method, headers }: IncomingMessage): string | undefined {
  if (method !== "GET" || headers.upgrade?.toLowerCase() !== "websocket") return WHAT_THIS_PORT_IS;
  if (!KEY.test(headers["sec-websocket-key"] ?? "")) return "Sec-WebSocket-Key must be 16 bytes in base64.\n";
  return VERSIONS.includes(headers["sec-websocket-version"] ?? "") ? undefined : "Sec-WebSocket-Version must be 13.\n";
}

function acceptance({ headers }: IncomingMessage): string {
  const proof = createHash("sha1").update(`${headers["sec-websocket-key"]}${KEY_SUFFIX}`).digest("base64");
  const offered = headers["sec-websocket-protocol"]?.split(",").map((name) => name.trim());
  const chosen = SUBPROTOCOLS.find((name) => offered?.includes(name));
  return (
    `HTTP/1.1 101 ${STATUS_CODES[101]}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${proof}\r\n` +
    `${chosen ? `Sec-WebSocket-Protocol: ${chosen}\r\n` : ""}\r\n`
  );
}

/** A peer that then keeps the socket open meets the deadline for CONNECT. */
function refuse(socket: Duplex, status: number, text: string): void {
  if (!socket.writable) return void socket.destroy();
  const headers = `Connection: close\r\nSec-WebSocket-Version: 13\r\nContent-Type: text/plain\r\nContent-Length: ${text.length}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`);
  socket.resume();
}
