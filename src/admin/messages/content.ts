import { Buffer, isUtf8 } from "node:buffer";
import { excerptOf } from "../../broker/management/search.ts";
import type { Message } from "../../broker/message.ts";
import type { Content, Shape } from "../shapes/index.ts";

/** A message's content for JSON: the body as text if it is UTF-8, else as base64, and no more than `maxBytes` of it. */
export function describeContent(
  { metadata, tags, body }: Pick<Message, "metadata" | "tags" | "body">,
  maxBytes: number,
  search?: string,
): Shape<typeof Content> {
  const encoding = isUtf8(body) ? "utf8" : "base64";
  let end = Math.min(body.length, maxBytes);
  // Text is cut between characters.
  while (encoding === "utf8" && ((body[end] ?? 0) & 0xc0) === 0x80) end--;
  return {
    metadata,
    tags: Object.fromEntries(tags),
    body: Buffer.from(body.buffer, body.byteOffset, end).toString(encoding),
    encoding,
    size: body.length,
    truncated: end < body.length,
    excerpt: search ? excerptOf(body, search) : undefined,
  };
}
