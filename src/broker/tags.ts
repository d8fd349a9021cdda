/**
 * The worst that a message's tag bytes may contain, which tells an encoder whether it can copy them as they are.
 * "unchecked" tags did not come from a STOMP frame, and may hold bytes that no frame can. Stored records hold a
 * position in this list, so add new levels only at the end.
 */
export const ESCAPE_LEVELS = ["plain", "escapes", "line breaks", "unchecked"] as const;
export type EscapeLevel = (typeof ESCAPE_LEVELS)[number];

export type Tag = readonly [name: string, value: string];

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", ":": "\\c", "\n": "\\n", "\r": "\\r" };
const ESCAPED = Object.fromEntries(Object.entries(ESCAPES).map(([character, escaped]) => [escaped, character]));
const LF = 10;
const SPACE = 32;
const HYPHEN = 45;
const BACKSLASH = 92;
const DELETE = 127;
const utf8 = new TextEncoder();
const fromUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * A message's tags, as bytes that mostly pass through unread: a `name:value` line of UTF-8 for each, with no name
 * repeated. The escapes are STOMP 1.2's, so that a frame's lines need no change on their way in or out.
 */
export class Tags implements Iterable<Tag> {
  readonly bytes: Uint8Array;
  readonly escapeLevel: EscapeLevel;

  constructor(bytes: Uint8Array, escapeLevel: EscapeLevel) {
    this.bytes = bytes;
    this.escapeLevel = escapeLevel;
  }

  /** The caller must not repeat a name. */
  static of(tags: Iterable<Tag>, escapeLevel: EscapeLevel = "unchecked"): Tags {
    let text = "";
    for (const [name, value] of tags) text += `${escaped(name)}:${escaped(value)}\n`;
    return text === "" ? NO_TAGS : new Tags(utf8.encode(text), escapeLevel);
  }

  static from(tags: Readonly<Record<string, string>>): Tags {
    return Tags.of(Object.entries(tags));
  }

  [Symbol.iterator](): Iterator<Tag> {
    return this.toMap().entries();
  }

  toMap(): Map<string, string> {
    const tags = new Map<string, string>();
    const text = this.bytes.length === 0 ? "" : fromUtf8.decode(this.bytes);
    for (let start = 0; start < text.length; ) {
      const colon = text.indexOf(":", start);
      const end = text.indexOf("\n", start);
      tags.set(unescaped(text.slice(start, colon)), unescaped(text.slice(colon + 1, end)));
      start = end + 1;
    }
    return tags;
  }

  /** Decodes only the value that is asked for. */
  get(name: string): string | undefined {
    const { bytes } = this;
    const opening = utf8.encode(`${escaped(name)}:`);
    for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
      end = bytes.indexOf(LF, start);
      if (opening.every((byte, index) => bytes[start + index] === byte)) {
        return unescaped(fromUtf8.decode(bytes.subarray(start + opening.length, end)));
      }
    }
    return undefined;
  }

  /** A copy with the value of `name` replaced. It does not add a tag that is missing. */
  with(name: string, value: string): Tags {
    return Tags.of(
      [...this].map(([each, old]) => [each, each === name ? value : old]),
      this.escapeLevel,
    );
  }

  /** A copy with other tags appended. The caller must not repeat a name. */
  and({ bytes, escapeLevel }: Tags): Tags {
    const joined = new Uint8Array(this.bytes.length + bytes.length);
    joined.set(this.bytes);
    joined.set(bytes, this.bytes.length);
    return new Tags(
      joined,
      ESCAPE_LEVELS.indexOf(escapeLevel) > ESCAPE_LEVELS.indexOf(this.escapeLevel) ? escapeLevel : this.escapeLevel,
    );
  }

  /** Drops each tag that a client which trims names or ignores case could take for `name`. `name` is lower case. */
  withoutLookalikes(name: `${string}-${string}`): Tags {
    if (!mayHold(this.bytes, name)) return this;
    const kept = [...this].filter(([each]) => !looksLike(each, name));
    return Tags.of(kept, this.escapeLevel);
  }

  without(names: readonly string[]): Tags {
    const kept = [...this].filter(([name]) => !names.includes(name));
    return Tags.of(kept, this.escapeLevel);
  }
}

export const NO_TAGS: Tags = new Tags(new Uint8Array(0), "plain");

/** Names the sender of a message, as the server knows it. */
export const USER_TAG = "stompgate-user";

/** Returns a function that sets `USER_TAG` to `identity` and drops forgeries. An empty identity only drops them. */
export function stamperFor(identity: string): (tags: Tags) => Tags {
  const stamp = Tags.of([[USER_TAG, identity]], /[\\:\p{Cc}]/u.test(identity) ? "unchecked" : "plain");
  return (tags) => {
    const own = tags.withoutLookalikes(USER_TAG);
    return identity ? own.and(stamp) : own;
  };
}

/** Compares capitals, because a long s (U+017F) then becomes S, as it does for Java's equalsIgnoreCase. */
export function looksLike(given: string, name: string): boolean {
  return given.length >= name.length && given.replace(/[\s\p{Cc}]/gu, "").toUpperCase() === name.toUpperCase();
}

/**
 * A quick test, as it runs on every stamped message: looks for the hyphen of `name` and the letter on each side. It must
 * pass every name that `looksLike` accepts, so padding may stand in for either letter. A line break is two bytes: `\n`.
 */
function mayHold(bytes: Uint8Array, name: string): boolean {
  const hyphenAt = name.indexOf("-");
  const before = name.charCodeAt(hyphenAt - 1);
  const after = name.charCodeAt(hyphenAt + 1);
  for (let at = 1; at < bytes.length - 1; at++) {
    if (bytes[at] !== HYPHEN || !isLetterOrPadding(bytes[at + 1] as number, after)) continue;
    if (isLetterOrPadding(bytes[at - 1] as number, before) || bytes[at - 2] === BACKSLASH) return true;
  }
  return false;
}

/** Whether `byte` is the lower-case `letter` in either case, or may be part of white space or a control character. */
function isLetterOrPadding(byte: number, letter: number): boolean {
  return (byte | 0x20) === letter || byte <= SPACE || byte >= DELETE || byte === BACKSLASH;
}

function escaped(text: string): string {
  return text.replace(/[\\:\n\r]/g, (character) => ESCAPES[character] as string);
}

function unescaped(text: string): string {
  return text.includes("\\") ? text.replace(/\\./g, (sequence) => ESCAPED[sequence] as string) : text;
}
