// Headers that are only passed on stay bytes, in one form whatever their sender spoke: as STOMP 1.2 writes them, with LF
// line ends and no name repeated. These are the two ways across: into that form, and out of it for an older version.
import type { Version } from "./dialect.ts";
import { BACKSLASH, COLON, CR, LF, NUL } from "./frame.ts";
import type { Vocabulary } from "./parser/vocabulary.ts";

/** The hardest thing in some lines to pass on. Unchecked ones may hold anything: a NUL, an empty name, a reserved name. */
export type LineEscapeLevel = "plain" | "escapes" | "line breaks" | "unchecked";

export interface HeaderLines {
  readonly bytes: Uint8Array;
  readonly escapeLevel: LineEscapeLevel;
}

const [LETTER_C, LETTER_N, LETTER_R] = [99, 110, 114];

/** Rewrites whole, valid lines of `version` in the one form, which may double them. Returns where they end. */
export function normalise(lines: Uint8Array, version: Version, target: Uint8Array, start: number): number {
  const hasEscapes = version !== "1.0";
  let end = start;
  let inValue = false;
  for (let at = 0; at < lines.length; at++) {
    let byte = lines[at] as number;
    if (byte === LF) inValue = false;
    else if (byte === COLON && !inValue) inValue = true;
    else if (byte === CR && lines[at + 1] === LF) continue;
    else if (byte === COLON || byte === CR || (byte === BACKSLASH && !hasEscapes)) {
      target[end++] = BACKSLASH;
      if (byte !== BACKSLASH) byte = byte === COLON ? LETTER_C : LETTER_R;
    }
    target[end++] = byte;
  }
  return end;
}

/** Whether a peer of `version` can be given such lines as they are. */
export function suits(escapeLevel: LineEscapeLevel, version: Version): boolean {
  return (
    escapeLevel === "plain" ||
    (escapeLevel === "escapes" ? version !== "1.0" : escapeLevel !== "unchecked" && version === "1.2")
  );
}

/** The peer that lines are rewritten for. */
export interface Recipient {
  readonly version: Version;
  /** Whether a 1.1 peer is trusted with the escape for a line feed. */
  readonly takesLineFeeds?: boolean;
  /** Its reserved names are never passed on. */
  readonly vocabulary: Vocabulary;
  /** Hears of each line that the version cannot carry. */
  noteOmitted(): void;
}

/** Rewrites lines for one version. They never grow by it. Returns where they end. */
export function transcode(lines: Uint8Array, recipient: Recipient, target: Uint8Array, start: number): number {
  const unescapes = recipient.version === "1.0";
  const carriesReturns = recipient.version === "1.2";
  const carriesLineFeeds = carriesReturns || (!unescapes && recipient.takesLineFeeds);
  let end = start;
  for (let at = 0; at < lines.length; ) {
    const lineStart = at;
    const copyStart = end;
    let colon = -1;
    let fit = true;
    for (let byte = -1; byte !== LF && at < lines.length; target[end++] = byte) {
      byte = lines[at++] as number;
      if (byte === COLON) colon = at - 1;
      else if (byte === NUL) fit = false;
      else if (byte === BACKSLASH) {
        const letter = lines[at++] as number;
        if (letter === LETTER_C && unescapes && colon < 0) fit = false;
        if ((letter === LETTER_N && !carriesLineFeeds) || (letter === LETTER_R && !carriesReturns)) fit = false;
        if (!unescapes) target[end++] = BACKSLASH;
        byte = unescapes && letter === LETTER_C ? COLON : letter;
      }
    }
    const reserved = recipient.vocabulary.find(lines, lineStart, colon)?.isReserved;
    if (!reserved && fit && colon > lineStart) continue;
    if (!reserved) recipient.noteOmitted();
    end = copyStart;
  }
  return end;
}
