import { NO_TAGS, type Tags } from "../broker/message.ts";
import { type Headers, quote } from "../codec/frame.ts";
import { exceedsBytes } from "./destination.ts";
import { ProtocolError } from "./errors.ts";

export const METADATA_HEADER = "kubemq-metadata";

/** Headers that belong to the frame. They are never tags, in either direction. */
export const FRAME_HEADERS: ReadonlySet<string> = new Set([
  "destination",
  "receipt",
  "content-length",
  "transaction",
  "message-id",
  "subscription",
  "ack",
  "redelivered",
  METADATA_HEADER,
  "kubemq-sequence",
  "kubemq-timestamp",
]);
export const REQUEST_HEADERS: ReadonlySet<string> = new Set([...FRAME_HEADERS, "reply-to", "timeout"]);
export const REPLY_HEADERS: ReadonlySet<string> = new Set([...FRAME_HEADERS, "stomp-error", "correlation-id"]);

const UNCOUNTED_TAGS: ReadonlySet<string> = new Set(["content-type", "correlation-id", "reply-to"]);
const MAX_CUSTOM_TAGS = 32;
const MAX_TAG_BYTES = 4096;

/** A SEND's headers, less the `reserved` ones. */
export function tagsOf(headers: Headers, reserved: ReadonlySet<string>): Tags {
  let tags: Map<string, string> | undefined;
  let custom = 0;
  for (const [name, value] of headers) {
    if (reserved.has(name)) continue;
    if (!UNCOUNTED_TAGS.has(name) && ++custom > MAX_CUSTOM_TAGS) {
      throw new ProtocolError("frame too large", `A SEND may have ${MAX_CUSTOM_TAGS} headers of its own at most.`);
    }
    if (exceedsBytes(value, MAX_TAG_BYTES)) {
      throw new ProtocolError(
        "frame too large",
        `The header ${quote(name)} is over ${MAX_TAG_BYTES} bytes. Put large data in the body.`,
      );
    }
    tags ??= new Map();
    tags.set(name, value);
  }
  return tags ?? NO_TAGS;
}
