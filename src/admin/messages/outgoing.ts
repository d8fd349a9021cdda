// What a request gives for a new message, and its checks.
import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import { refuse } from "../http/envelope.ts";

// What a STOMP sender may put on a message, so that every subscriber can read what an operator sends.
const MAX_VALUE_BYTES = 4096;
const MAX_HEADER_BYTES = 8192;

const headerValue = z
  .string()
  .refine((text) => Buffer.byteLength(text) <= MAX_VALUE_BYTES, `it is over ${MAX_VALUE_BYTES} bytes`)
  .refine((text) => !text.includes("\0"), "a header cannot hold NUL");

/** Through a Map, because a zod record leaves out the name `__proto__`. */
export function headerMap(most: number, text: z.ZodString = headerValue): z.ZodType<Map<string, string>> {
  return z
    .preprocess(
      (given) => (given && typeof given === "object" && !Array.isArray(given) ? new Map(Object.entries(given)) : given),
      z
        .map(text.min(1, "a name cannot be empty"), text, "expected an object whose values are text")
        .max(most, `a message may have ${most} at most`),
    )
    .openapi({ type: "object", additionalProperties: { type: "string" }, maxProperties: most });
}

export const encoding = z.enum(["utf8", "base64"]).default("utf8");

export function bodyOf(given: { body: string; encoding: "utf8" | "base64" }, maxBytes: number): Uint8Array {
  const text = given.encoding === "base64" ? given.body.replace(/\s/g, "") : given.body;
  if (given.encoding === "base64" && (text.length % 4 !== 0 || /[^A-Za-z0-9+/]/.test(text.replace(/==?$/, ""))))
    refuse(400, "body: it is not base64");
  const body = Buffer.from(text, given.encoding);
  if (body.length > maxBytes)
    refuse(413, `The body is over CONNECTORS_STOMP_MAX_BODY_SIZE, which is ${maxBytes} bytes`);
  return body;
}

export function checkHeaderSize(headers: ReadonlyMap<string, string>): void {
  if (Buffer.byteLength([...headers].flat().join(":")) > MAX_HEADER_BYTES)
    refuse(413, `The headers are over ${MAX_HEADER_BYTES} bytes together`);
}
