import { canCarry, headerLine, type Version } from "./dialect.ts";
import { type Frame, FrameError, isHandshake, mayHaveBody, quote } from "./frame.ts";

const utf8 = new TextEncoder();

/**
 * One frame as bytes, with `content-length` set from the body. Throws a `FrameError` for a header that the version has
 * no way to write, rather than let it break the frame.
 */
export function encodeFrame({ command, headers, body }: Frame, version: Version): Uint8Array {
  const dialect = isHandshake(command) ? "1.0" : version;
  if (body.length > 0 && !mayHaveBody(command)) throw new FrameError("malformed frame", `${command} has no body.`);
  let text = mayHaveBody(command) ? `${command}\ncontent-length:${body.length}\n` : `${command}\n`;
  for (const [name, value] of headers) {
    if (name === "content-length") continue;
    // With escapes, any text but a NUL can be written. 1.0 can write a CR anywhere but at the end of a line.
    const writable =
      dialect === "1.0" ? canCarry(name, value.replace(/\r(?!$)/g, ""), dialect) : canCarry(name, value, "1.2");
    if (!writable) throw new FrameError("malformed frame", `STOMP ${dialect} cannot carry the header ${quote(name)}.`);
    text += headerLine(name, value, dialect);
  }
  const head = utf8.encode(`${text}\n`);
  const bytes = new Uint8Array(head.length + body.length + 1);
  bytes.set(head);
  bytes.set(body, head.length);
  return bytes;
}
