// The one pass over a frame's head. It checks every byte, makes no string, and notes where the vocabulary's headers are.

import { findSpecial, standsAt } from "../bytes.ts";
import { definesEscape, type Version } from "../dialect.ts";
import { BACKSLASH, COLON, COMMANDS, type Command, CR, isHandshake, LF, NUL } from "../frame.ts";
import { type NotedHeader, RawFrame, Saw } from "./raw-frame.ts";
import type { Vocabulary } from "./vocabulary.ts";

/** Why some bytes are not a whole, good head. `line` counts headers from 1. */
export interface HeadProblem {
  readonly kind: "unfinished" | "command" | "too many headers" | "no colon" | "escape" | "encoding";
  readonly line?: number;
}

const UNFINISHED: HeadProblem = { kind: "unfinished" };
const COMMAND_BYTES = COMMANDS.map((command) => new TextEncoder().encode(command));
const [LETTER_N, LETTER_R] = [110, 114];
const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
/** Of the head in hand. With more names than this, their texts tell them apart. */
const nameHashes = new Int32Array(64);

/** Scans the head that begins at `start`, and looks no further than `end`. `words` is a view of `bytes`. */
export function scanHead(
  bytes: Uint8Array,
  words: DataView,
  start: number,
  end: number,
  agreed: Version,
  maxHeaders: number,
  vocabulary: Vocabulary,
): RawFrame | HeadProblem {
  let at = findSpecial(words, start, end);
  const command = commandOf(bytes, start, at);
  if (bytes[at] === CR) at++;
  if (!command || bytes[at++] !== LF) return { kind: "command" };
  const version = isHandshake(command) ? "1.0" : agreed;
  const frame = new RawFrame(command, bytes, at, version);
  let lastNoted: NotedHeader | undefined;
  let sawInAll = 0;
  let hashBits = 0;

  for (let line = 1; ; line++) {
    const lineStart = at;
    let colon = -1;
    let saw = 0;
    for (;;) {
      at = findSpecial(words, at, end);
      if (at >= end) return UNFINISHED;
      const byte = bytes[at++] as number;
      if (byte === LF) break;
      if (byte === COLON && colon < 0) colon = at - 1;
      else if (byte === NUL) return UNFINISHED;
      else {
        const oddity = oddityOf(byte, bytes[at] ?? NUL, version);
        if (byte === BACKSLASH && !(oddity & (Saw.otherForm | Saw.badEscape))) at++;
        // A CR in a name has two spellings.
        saw |= colon < 0 && oddity & Saw.lineBreaks ? oddity | Saw.doubtfulNames : oddity;
      }
    }
    const valueEnd = bytes[at - 2] === CR ? at - 2 : at - 1;
    if (valueEnd === lineStart) {
      frame.linesEnd = lineStart;
      frame.bodyStart = at;
      return sawInAll & Saw.nonAscii && !isUtf8(bytes.subarray(start, at)) ? { kind: "encoding" } : frame;
    }
    if (line > maxHeaders) return { kind: "too many headers" };
    if (colon <= lineStart) return { kind: "no colon", line };
    if (saw & Saw.badEscape) return { kind: "escape", line };
    sawInAll |= saw;

    const term = vocabulary.find(bytes, lineStart, colon);
    if (term) {
      const header: NotedHeader = { term, start: lineStart, colon, valueEnd, end: at, next: undefined };
      if (lastNoted) lastNoted.next = header;
      else frame.noted = header;
      lastNoted = header;
      if (term.isReserved) continue;
    }
    const count = frame.passedCount++;
    const hash = hashOfName(bytes, words, lineStart, colon);
    const bit = 1 << (hash >>> 27);
    if (count >= nameHashes.length || (hashBits & bit && isAmongHashes(hash, count))) saw |= Saw.doubtfulNames;
    else nameHashes[count] = hash;
    hashBits |= bit;
    frame.passedSaw |= saw;
    frame.longestPassedValue = Math.max(frame.longestPassedValue, valueEnd - colon - 1);
  }
}

export function isUtf8(bytes: Uint8Array): boolean {
  try {
    strictUtf8.decode(bytes);
    return true;
  } catch {
    return false;
  }
}

function oddityOf(byte: number, next: number, version: Version): number {
  if (byte >= 0x80) return Saw.nonAscii;
  if (byte === CR) return next === LF ? Saw.otherForm : Saw.otherForm | Saw.lineBreaks;
  if (byte === COLON || (byte === BACKSLASH && version === "1.0")) return Saw.otherForm | Saw.escapes;
  if (byte !== BACKSLASH) return 0;
  if (!definesEscape(next, version)) return Saw.badEscape;
  return next === LETTER_N || next === LETTER_R ? Saw.lineBreaks : Saw.escapes;
}

function commandOf(bytes: Uint8Array, start: number, end: number): Command | undefined {
  for (let index = 0; index < COMMAND_BYTES.length; index++) {
    const wanted = COMMAND_BYTES[index] as Uint8Array;
    if (wanted.length === end - start && standsAt(wanted, bytes, start)) return COMMANDS[index];
  }
  return undefined;
}

function hashOfName(bytes: Uint8Array, words: DataView, start: number, end: number): number {
  let hash = end - start;
  let at = start;
  for (; at + 4 < end; at += 4) hash = mix(hash, words.getInt32(at, true));
  if (end - start >= 4) return mix(hash, words.getInt32(end - 4, true));
  for (; at < end; at++) hash = mix(hash, bytes[at] as number);
  return hash;
}

function mix(hash: number, word: number): number {
  return Math.imul(hash ^ (hash >>> 15) ^ word, 0x9e3779b1);
}

function isAmongHashes(hash: number, count: number): boolean {
  for (let index = 0; index < count; index++) if (nameHashes[index] === hash) return true;
  return false;
}
