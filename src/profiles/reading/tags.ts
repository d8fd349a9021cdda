// Which of a SEND's headers reach consumers.

import { DEDUP_ID, SENDER, SERVER_TAGS } from "../../broker/queues/header-names.ts";
import { NO_TAGS, Tags, USER_TAG } from "../../broker/tags.ts";
import { quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import { exceedsBytes } from "../names/destination.ts";
import { ProtocolError } from "../refusals.ts";
import type { Limits } from "../table.ts";

export const METADATA_HEADER = "kubemq-metadata";
export const DEADLINE_HEADER = "stompgate-deadline";

/** These headers belong to the frame. They are never passed on from a SEND, nor written on a MESSAGE from its tags. */
// biome-ignore format: a list of names
export const RESERVED_HEADERS: readonly string[] = [
  "destination", "receipt", "content-length", "transaction", "message-id", "subscription", "ack", "redelivered",
  METADATA_HEADER, "kubemq-sequence", "kubemq-timestamp", DEADLINE_HEADER, DEDUP_ID, SENDER, ...SERVER_TAGS,
];

/** These are in no table, but are read without decoding the frame's other headers. */
export const WATCHED_HEADERS = ["id", USER_TAG];

/** On a command or query these headers are for the server, and are not passed on. So are `REPLY_HEADERS` on a reply. */
export const REQUEST_HEADERS = ["reply-to", "timeout"];
export const REPLY_HEADERS = ["stomp-error", "correlation-id"];

const UNCOUNTED_TAGS = ["content-type", "correlation-id", "reply-to", USER_TAG];

/** The headers of a SEND that are passed on, then the `added` lines. Throws if they exceed a limit. */
export function tagsOf(frame: RawFrame, limits: Limits, added?: Uint8Array, withheld?: readonly string[]): Tags {
  if (frame.passedCount === 0 && !added) return NO_TAGS;
  const sent = new Tags(frame.passedLines(added), frame.passedEscapeLevel);
  if (frame.passedCount > limits.tags) {
    const uncounted = new Set([...UNCOUNTED_TAGS, ...(withheld ?? [])]);
    if (frame.passedCount - [...uncounted].filter((name) => sent.get(name) !== undefined).length > limits.tags)
      throw new ProtocolError("frame too large", `A SEND may have ${limits.tags} headers of its own at most.`);
  }
  const passed = frame.find(USER_TAG) ? sent.without([USER_TAG]) : sent;
  const tags = withheld ? passed.without(withheld) : passed;
  // `longestPassedValue` counts escapes and repeated headers too, so it is only an upper bound.
  if (frame.longestPassedValue > limits.tagBytes) checkSizes(tags, limits.tagBytes);
  return tags;
}

function checkSizes(tags: Tags, maxBytes: number): void {
  for (const [name, value] of tags) {
    if (!exceedsBytes(value, maxBytes)) continue;
    throw new ProtocolError(
      "frame too large",
      `The header ${quote(name)} is over ${maxBytes} bytes. Put large data in the body.`,
    );
  }
}
