import { createHash } from "node:crypto";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { FOREIGN_ORIGIN } from "../../../src/access/network/origins.ts";
import type { WebSocketOptions } from "../../../src/server/runtime.ts";
import type { AcceptedSocket } from "../accept.ts";
import { WebSocketConnection } from "./connection.ts";

/** Best first. The STOMP version itself is agreed by CONNECT. */
const SUBPROTOCOLS = ["v12.stomp", "v11.stomp", "v10.stomp", "stomp"];

/** 8 is a draft that differs only in the name of its origin header. */
const VERSIONS = ["13", "8"];
const KEY = /^[+/0-9A-Za-z]{22}==$/;
const KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

const WHAT_THIS_PORT_IS =
  "This port takes STOMP over WebSocket, on any path. Connect with a WebSocket client such as @stomp/stompjs.\n" +
  "Plain STOMP and the dashboard have ports of their own, which Stompgate prints when it starts.\n";
const NO_SOCKJS =
  "This looks like SockJS, which this port does not speak. Use a plain WebSocket: in @stomp/stompjs, set brokerURL to " +
  "ws:// or wss:// and this host and port, in place of a webSocketFactory that makes a SockJS.";
/** How a SockJS client begins. */
const SOCKJS_PATH = /\/(info|iframe[^/]*\.html|[^/]+\/[^/]+\/(xhr(_streaming|_send)?|eventsource))$/;

/** Makes the function that takes an accepted socket through the HTTP upgrade. */
export function createUpgrader(options: WebSocketOptions): (arrival: AcceptedSocket) => void {
  const arrivals = new WeakMap<Duplex, AcceptedSocket>();
  const arrivalOf = ({ socket, headers }: IncomingMessage): AcceptedSocket => {
    const arrival = arrivals.get(socket) as AcceptedSocket;
    return { ...arrival, remote: options.proxies.clientOf(arrival.remote, headers["x-forwarded-for"]) };
  };

  const http = createServer((request, response) => {
    const path = request.url?.split("?")[0] ?? "";
    const headers = { Connection: "close", "Content-Type": "text/plain" };
    if (path === "/health") return void response.writeHead(200, headers).end("ok\n");
    const isSockJs = SOCKJS_PATH.test(path);
    if (isSockJs) {
      // A page's script never shows the answer.
      const arrival = arrivalOf(request);
      arrival.report(NO_SOCKJS, arrival.remote);
    }
    response.writeHead(426, { ...headers, Upgrade: "websocket" }).end(isSockJs ? `${NO_SOCKJS}\n` : WHAT_THIS_PORT_IS);
  });
  http.on("clientError", (_, socket: Duplex) => refuse(socket, 400, WHAT_THIS_PORT_IS));
  http.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    const arrival = arrivalOf(request);
    const { host, origin = request.headers["sec-websocket-origin"]?.toString() } = request.headers;
    if (!options.allowsOrigin(origin, host)) return refuse(socket, 403, FOREIGN_ORIGIN);
    if (!shakeHands(request, socket)) return;
    const transport = options.certificates ? "wss" : "ws";
    arrival.start(new WebSocketConnection(arrival.socket, { ...arrival, transport }, head, options));
  });

  return (arrival) => {
    if (arrival.socket.destroyed) return;
    arrivals.set(arrival.socket, arrival);
    http.emit("connection", arrival.socket);
    arrival.socket.resume();
  };
}

/** Answers an upgrade request, and says whether the socket is now a WebSocket. */
export function shakeHands(request: IncomingMessage, socket: Duplex): boolean {
  const problem = problemIn(request.method, request.headers);
  const isOpen = socket.readable && socket.writable;
  if (problem) refuse(socket, 400, problem);
  else if (isOpen) socket.write(acceptance(request));
  else socket.destroy();
  return isOpen && !problem;
}

export function subprotocolIn(offer: string | undefined): string | undefined {
  const offered = offer?.split(",").map((name) => name.trim());
  return SUBPROTOCOLS.find((name) => offered?.includes(name));
}

export function problemIn(method: string | undefined, headers: IncomingHttpHeaders): string | undefined {
  if (method !== "GET" || headers.upgrade?.toLowerCase() !== "websocket") return WHAT_THIS_PORT_IS;
  if (!KEY.test(headers["sec-websocket-key"] ?? "")) return "Sec-WebSocket-Key must be 16 bytes in base64.\n";
  return VERSIONS.includes(headers["sec-websocket-version"] ?? "") ? undefined : "Sec-WebSocket-Version must be 13.\n";
}

function acceptance({ headers }: IncomingMessage): string {
  const proof = createHash("sha1").update(`${headers["sec-websocket-key"]}${KEY_SUFFIX}`).digest("base64");
  const chosen = subprotocolIn(headers["sec-websocket-protocol"]);
  return (
    `HTTP/1.1 101 ${STATUS_CODES[101]}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${proof}\r\n` +
    `${chosen ? `Sec-WebSocket-Protocol: ${chosen}\r\n` : ""}\r\n`
  );
}

/** A peer that then keeps the socket open meets the deadline for CONNECT. */
export function refuse(socket: Duplex, status: number, text: string): void {
  if (!socket.writable) return void socket.destroy();
  const headers = `Connection: close\r\nSec-WebSocket-Version: 13\r\nContent-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(text)}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`);
  socket.resume();
}
