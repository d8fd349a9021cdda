// What to say to a peer whose first bytes are not of the protocol that the port expects.
import { isProxyHeader } from "../../access/network/proxy-header.ts";
import { encodeError } from "../../codec/encoder.ts";

type WireProtocol = "tls" | "http" | "stomp" | "proxy";

const TLS_HANDSHAKE = 0x16;
const LOOKED_AT_BYTES = 32;

const PROXY_ADVICE =
  "This looks like a PROXY protocol header, but its sender is not in STOMPGATE_TRUSTED_PROXIES, or has sent two.";

const MISMATCHES: Readonly<Record<Exclude<WireProtocol, "proxy">, Partial<Record<WireProtocol, string>>>> = {
  stomp: {
    tls: "This looks like TLS, but this port speaks plain STOMP. Use the TLS port.",
    http: "This looks like HTTP, but this port speaks plain STOMP. WebSocket has its own port.",
    proxy: PROXY_ADVICE,
  },
  tls: {
    stomp: "This looks like plain STOMP, but this port speaks TLS. Turn TLS on in the client, or use the plain port.",
    http: "This looks like plain HTTP, but this port speaks TLS. For WebSocket, use wss:// and the WebSocket port.",
    proxy: PROXY_ADVICE,
  },
  http: {
    tls: "This looks like TLS, but this port speaks plain WebSocket. Use ws://, or give the server a certificate.",
    stomp: "This looks like plain STOMP, but this port speaks WebSocket. Plain STOMP has its own port.",
    proxy: PROXY_ADVICE,
  },
};

export interface ProtocolMismatch {
  readonly text: string;
  /** `text` as a STOMP ERROR if the peer spoke STOMP, and otherwise as an HTTP response. */
  readonly answer: Uint8Array;
}

export function mismatchIn(first: Uint8Array, expected: keyof typeof MISMATCHES): ProtocolMismatch | undefined {
  const spoken = protocolOf(first);
  const text = spoken && MISMATCHES[expected][spoken];
  if (!text) return undefined;
  if (spoken === "stomp") return { text, answer: encodeError([["message", "malformed frame"]], text, "1.0") };
  const head = `HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: ${text.length + 1}`;
  return { text, answer: new TextEncoder().encode(`${head}\r\n\r\n${text}\n`) };
}

function protocolOf(first: Uint8Array): WireProtocol | undefined {
  if (first[0] === TLS_HANDSHAKE) return "tls";
  if (isProxyHeader(first)) return "proxy";
  const text = String.fromCharCode(...first.subarray(0, LOOKED_AT_BYTES));
  if (/^\s*(CONNECT|STOMP)\r?\n/.test(text)) return "stomp";
  return /^[A-Z]+ [/*]/.test(text) ? "http" : undefined;
}
