// The PROXY protocol, versions 1 and 2: a header at the start of a connection, in which a proxy names its client.
import { Buffer } from "node:buffer";
import { isIP, type Socket } from "node:net";
import { parseAddress } from "./addresses.ts";
import type { Address } from "./listener.ts";

const TEXT_SIGNATURE = Buffer.from("PROXY ");
const MAX_TEXT_BYTES = 107;
const BINARY_SIGNATURE = Buffer.from("\r\n\r\n\0\r\nQUIT\n");
const BINARY_FIXED_BYTES = 16;
const [LOCAL, PROXIED] = [0x20, 0x21];
/** The length of an address, by the header's code for its family: unspecified, IPv4, IPv6. */
const ADDRESS_BYTES: readonly (number | undefined)[] = [undefined, 4, 16];
const MALFORMED = "The proxy's PROXY protocol header is malformed.";

export interface ProxyHeader {
  /** Absent if there was no header, or the proxy speaks for itself, as in a health check. */
  readonly client?: Address | undefined;
  /** What was read beyond the header. */
  readonly rest: Uint8Array;
}

/** `read` returns undefined at the end of the input. If the header is incomplete by then, so does this function. */
export async function readProxyHeader(read: () => Promise<Uint8Array | undefined>): Promise<ProxyHeader | undefined> {
  const chunks: Uint8Array[] = [];
  for (let length = 0, needed = 1; ; ) {
    const chunk = await read();
    if (!chunk) return undefined;
    chunks.push(chunk);
    length += chunk.length;
    if (length < needed) continue;
    const parsed = parse(Buffer.concat(chunks));
    if (typeof parsed !== "number") return parsed;
    needed = parsed;
  }
}

/** Reads a socket's first bytes beyond any PROXY header, and leaves it paused. Resolves to undefined if it ends first. */
export async function readOpening(socket: Socket, mayHaveHeader: boolean): Promise<ProxyHeader | undefined> {
  const header = mayHaveHeader ? await readProxyHeader(() => nextChunk(socket)) : undefined;
  const rest = header?.rest.length ? header.rest : await nextChunk(socket);
  return rest && { client: header?.client, rest };
}

function nextChunk(socket: Socket): Promise<Uint8Array | undefined> {
  return new Promise((resolve) => {
    if (socket.destroyed || socket.readableEnded) return resolve(undefined);
    const finish = (chunk?: unknown): void => {
      socket.off("data", finish).off("end", finish).off("close", finish).pause();
      resolve(chunk instanceof Uint8Array ? chunk : undefined);
    };
    socket.on("data", finish).on("end", finish).on("close", finish).resume();
  });
}

export function isProxyHeader(bytes: Uint8Array): boolean {
  return [TEXT_SIGNATURE, BINARY_SIGNATURE].some((signature) => signature.equals(bytes.subarray(0, signature.length)));
}

/** Returns the header or, if `bytes` is too short to tell, the length at which to try again. */
function parse(bytes: Buffer): ProxyHeader | number {
  const mayBe = (signature: Buffer): boolean =>
    signature.subarray(0, bytes.length).equals(bytes.subarray(0, signature.length));
  if (mayBe(TEXT_SIGNATURE)) return parseText(bytes);
  return mayBe(BINARY_SIGNATURE) ? parseBinary(bytes) : { rest: bytes };
}

function parseText(bytes: Buffer): ProxyHeader | number {
  const end = bytes.subarray(0, MAX_TEXT_BYTES).indexOf("\r\n");
  if (end < 0 && bytes.length < MAX_TEXT_BYTES) return bytes.length + 1;
  const line = bytes.toString("latin1", 0, Math.max(end, 0));
  const rest = bytes.subarray(end + 2);
  if (/^PROXY UNKNOWN( |$)/.test(line)) return { rest };
  const [, host = "", port] = /^PROXY TCP[46] (\S+) \S+ (\d{1,5}) \d{1,5}$/.exec(line) ?? [];
  if (!isIP(host) || Number(port) > 0xffff) throw new Error(MALFORMED);
  return { client: parseAddress(`[${host}]:${port}`), rest };
}

function parseBinary(bytes: Buffer): ProxyHeader | number {
  if (bytes.length < BINARY_FIXED_BYTES) return bytes.length + 1;
  const command = bytes[12];
  if (command !== LOCAL && command !== PROXIED) throw new Error(MALFORMED);
  const end = BINARY_FIXED_BYTES + bytes.readUInt16BE(14);
  if (bytes.length < end) return end;
  const rest = bytes.subarray(end);
  const size = ADDRESS_BYTES[(bytes[13] as number) >> 4];
  if (command === LOCAL || !size) return { rest };
  const block = bytes.subarray(BINARY_FIXED_BYTES, end);
  if (block.length < 2 * size + 4) throw new Error(MALFORMED);
  return { client: { host: hostOf(block.subarray(0, size)), port: block.readUInt16BE(2 * size) }, rest };
}

function hostOf(address: Buffer): string {
  const hex = address.toString("hex");
  if (address.length === 4 || /^0{20}ffff/.test(hex)) return address.subarray(-4).join(".");
  // URL writes an IPv6 address in its short form.
  return new URL(`http://[${hex.replace(/(.{4})(?!$)/g, "$1:")}]`).hostname.slice(1, -1);
}
