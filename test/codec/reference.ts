// STOMP's syntax written the plain way, on whole input and with strings, to compare the real codec with.
// Bytes are Latin-1 strings here, with one character for each.
export type Version = "1.0" | "1.1" | "1.2";
export type Pair = [name: string, value: string];
export interface ReferenceFrame {
  command: string;
  headers: Pair[];
  body: string;
}

export const VERSIONS: Version[] = ["1.0", "1.1", "1.2"];
export const RESERVED = [
  ...["destination", "receipt", "content-length", "transaction", "message-id", "subscription", "ack", "redelivered"],
  ...["kubemq-metadata", "kubemq-sequence", "kubemq-timestamp"],
];
const ESCAPES: Record<Version, Record<string, string>> = {
  "1.0": {},
  "1.1": { "\\": "\\\\", ":": "\\c", "\n": "\\n" },
  "1.2": { "\\": "\\\\", ":": "\\c", "\n": "\\n", "\r": "\\r" },
};

export const asBytes = (text: string) => Buffer.from(text).toString("latin1");
const asText = (bytes: string) => Buffer.from(bytes, "latin1").toString();

class Refusal extends Error {}

function refuse(refusal: "malformed frame" | "frame too large"): never {
  throw new Refusal(refusal);
}

function withoutEscapes(text: string, version: Version) {
  if (version === "1.0") return text;
  const plain = (sequence: string) => Object.keys(ESCAPES[version]).find((key) => ESCAPES[version][key] === sequence);
  return text.replace(/\\.?/gs, (sequence) => plain(sequence) ?? refuse("malformed frame"));
}

export function withEscapes(text: string, version: Version) {
  return [...text].map((character) => ESCAPES[version][character] ?? character).join("");
}

/** Knows SEND and ACK, one with a body and one without. An unfinished last frame is left out. */
export function decode(input: string, version: Version, { maxHeaders = 64, maxHeadBytes = 8192, maxBodyBytes = 1e6 }) {
  const frames: ReferenceFrame[] = [];
  try {
    for (let rest = input; ; ) {
      rest = rest.replace(/^[\r\n\0]+/, "");
      const visible = rest.slice(0, maxHeadBytes + 2);
      const [head, blank] = /^([^\0]*?\n)(\r?\n)/.exec(visible)?.slice(1) ?? [];
      if (head === undefined || head.length > maxHeadBytes) {
        if (visible.includes("\0")) refuse("malformed frame");
        if (visible.length === maxHeadBytes + 2) refuse("frame too large");
        return { frames };
      }
      if (asBytes(asText(head)) !== head) refuse("malformed frame");
      const [command, ...lines] = asText(head).split(/\r?\n/).slice(0, -1);
      if (command !== "SEND" && command !== "ACK") refuse("malformed frame");
      const headers = new Map<string, string>();
      for (const [index, line] of lines.entries()) {
        if (index === maxHeaders) refuse("frame too large");
        const parts = /^([^:]+):(.*)$/s.exec(line) ?? refuse("malformed frame");
        const [name, value] = parts.slice(1).map((part) => withoutEscapes(part, version));
        if (!headers.has(name)) headers.set(name, value);
      }

      rest = rest.slice(head.length + blank.length);
      if (command === "ACK") rest = rest.replace(/^[\r\n]+/, "");
      const given = command === "ACK" ? "0" : headers.get("content-length");
      const declared = version === "1.0" ? given?.replace(/^ +| +$/g, "") : given;
      if (declared !== undefined && !/^\d+$/.test(declared)) refuse("malformed frame");
      const length = declared === undefined ? `${rest}\0`.indexOf("\0") : Number(declared);
      if (length > maxBodyBytes) refuse("frame too large");
      if (rest.length <= length) return { frames };
      if (rest[length] !== "\0") refuse("malformed frame");
      frames.push({ command, headers: [...headers], body: rest.slice(0, length) });
      rest = rest.slice(length + 1);
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { frames, refusal: error.message };
  }
}

/** The lines that a subscriber gets for these headers, and how many its version cannot carry. */
export function passOn(headers: Pair[], version: Version) {
  const carried = headers.filter(([name, value]) => {
    if (name === "" || (name + value).includes("\0")) return false;
    return version === "1.2" || !(/[\r\n]/.test(name + value) || (version === "1.0" && name.includes(":")));
  });
  const lines = carried.map((pair) => pair.map((text) => withEscapes(text, version)).join(":"));
  return { lines, omitted: headers.length - carried.length };
}
