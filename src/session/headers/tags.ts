import { NO_TAGS, Tags, USER_TAG } from "../../broker/tags.ts";
import { quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import { exceedsBytes } from "../destinations/destination.ts";
import { ProtocolError } from "../errors.ts";

/** On a command or query these headers are for the server, and are not passed on. So are `REPLY_HEADERS` on a reply. */
const REQUEST_HEADERS = ["reply-to", "timeout"];
export const REPLY_HEADERS = ["stomp-error", "correlation-id"];

const UNCOUNTED_TAGS = ["content-type", "correlation-id", "reply-to", USER_TAG];
const UNCOUNTED_ON_REQUEST = [...UNCOUNTED_TAGS, "timeout"];
const MAX_CUSTOM_TAGS = 32;
const MAX_TAG_BYTES = 4096;

/** The headers of a SEND that are passed on to consumers, then the `added` lines. Throws if they exceed a limit. */
export function tagsOf(frame: RawFrame, isRequest: boolean, added?: Uint8Array): Tags {
  if (frame.passedCount === 0 && !added) return NO_TAGS;
  const sent = new Tags(frame.passedLines(added), frame.passedEscapeLevel);
  if (frame.passedCount > MAX_CUSTOM_TAGS) {
    checkCount(sent, frame.passedCount, isRequest ? UNCOUNTED_ON_REQUEST : UNCOUNTED_TAGS);
  }
  const passed = frame.find(USER_TAG) ? sent.without([USER_TAG]) : sent;
  const tags = isRequest ? passed.without(REQUEST_HEADERS) : passed;
  // `longestPassedValue` counts escapes and repeated headers too, so it is only an upper bound. `checkSizes` decides.
  if (frame.longestPassedValue > MAX_TAG_BYTES) checkSizes(tags);
  return tags;
}

function checkCount(tags: Tags, count: number, uncounted: readonly string[]): void {
  let custom = count;
  for (const name of uncounted) if (tags.get(name) !== undefined && --custom <= MAX_CUSTOM_TAGS) return;
  throw new ProtocolError("frame too large", `A SEND may have ${MAX_CUSTOM_TAGS} headers of its own at most.`);
}

function checkSizes(tags: Tags): void {
  for (const [name, value] of tags) {
    if (!exceedsBytes(value, MAX_TAG_BYTES)) continue;
    throw new ProtocolError(
      "frame too large",
      `The header ${quote(name)} is over ${MAX_TAG_BYTES} bytes. Put large data in the body.`,
    );
  }
}
