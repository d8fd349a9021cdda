import { headerLine, unescapeText, type Version } from "../dialect.ts";
import { type Command, type Headers, NO_BODY } from "../frame.ts";
import { type LineEscapeLevel, normalise } from "../header-lines.ts";
import type { TextTable } from "./text-table.ts";
import type { KnownHeader } from "./vocabulary.ts";

/** What the scan saw in header lines, as bits. */
export const Saw = {
  /** A colon or backslash that is text. */
  escapes: 1,
  lineBreaks: 2,
  /** Something that STOMP 1.2 with LF line ends would write otherwise. */
  otherForm: 4,
  /** Names that their bytes may not tell apart. */
  doubtfulNames: 8,
  nonAscii: 16,
  badEscape: 32,
} as const;

/** Where a header of the vocabulary lies in its frame's bytes. */
export interface NotedHeader {
  readonly term: KnownHeader;
  start: number;
  colon: number;
  valueEnd: number;
  /** After the line end. */
  end: number;
  next: NotedHeader | undefined;
}

const NO_NAMES: readonly string[] = [];

const utf8 = new TextEncoder();
const fromUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });
/** Lines that have to be copied are cut from a shared block, because a buffer each costs more than all the parsing. */
const BLOCK_BYTES = 16 * 1024;
let block = NO_BODY;
let blockUsed = 0;

function unpadded(text: string): string {
  let [start, end] = [0, text.length];
  while (text[start] === " ") start++;
  while (end > start && text[end - 1] === " ") end--;
  return text.slice(start, end);
}

/** A checked frame whose headers are still bytes. It keeps the whole read alive, so it is not for keeping. */
export class RawFrame {
  readonly command: Command;
  body = NO_BODY;
  // The scan fills in the rest.
  /** The first of a chain, in the frame's order. */
  noted: NotedHeader | undefined = undefined;
  /** The lines that are passed on: how many, their longest value in bytes, and what was seen in them. */
  passedCount = 0;
  longestPassedValue = 0;
  passedSaw = 0;
  linesEnd = 0;
  bodyStart = 0;
  #bytes: Uint8Array;
  #linesStart: number;
  /** Whose escapes the headers have. */
  readonly #version: Version;
  #headers: Headers | undefined = undefined;

  constructor(command: Command, bytes: Uint8Array, linesStart: number, version: Version) {
    this.command = command;
    this.#bytes = bytes;
    this.#linesStart = linesStart;
    this.#version = version;
  }

  /** Every header as text. Frames that come in numbers use the methods below instead. */
  get headers(): Headers {
    if (this.#headers) return this.#headers;
    const headers = new Map<string, string>();
    for (const line of this.#decode(this.#linesStart, this.linesEnd).split(/\r?\n/)) {
      const colon = line.indexOf(":");
      const name = this.#unescape(line.slice(0, colon));
      if (colon > 0 && !headers.has(name)) headers.set(name, this.#unescape(line.slice(colon + 1)));
    }
    this.#headers = headers;
    return headers;
  }

  /** One of `headers`, for a server to act on. STOMP 1.0 allowed spaces around a value. */
  trimmed(name: string, version = this.#version): string | undefined {
    const text = this.headers.get(name);
    return text && version === "1.0" ? unpadded(text) : text;
  }

  /** `name` is in the vocabulary. */
  find(name: string): NotedHeader | undefined {
    let header = this.noted;
    while (header && header.term.name !== name) header = header.next;
    return header;
  }

  /** The value of a header in the vocabulary, as `trimmed` gives it. */
  get(name: string): string | undefined {
    const text = this.text(name);
    return text && this.#version === "1.0" ? unpadded(text) : text;
  }

  /** The same, exactly as it was sent. */
  text(name: string): string | undefined {
    const header = this.find(name);
    return header && this.#text(header.colon + 1, header.valueEnd);
  }

  /** What `table` remembers of the value of a header in the vocabulary. */
  recall<T>(name: string, table: TextTable<T>): T | undefined {
    const header = this.find(name);
    return header && table.get(this.#bytes, header.colon + 1, header.valueEnd, this.#version);
  }

  remember<T>(name: string, table: TextTable<T>, meaning: T): void {
    const header = this.find(name);
    if (header) table.add(this.#bytes, header.colon + 1, header.valueEnd, this.#version, meaning);
  }

  /** The names of the headers that the vocabulary watches, each once. `table` spares decoding those that recur. */
  watchedNames(table: TextTable<string>): readonly string[] {
    let names: string[] | undefined;
    for (let header = this.noted; header; header = header.next) {
      if (header.term.isReserved) continue;
      const name = header.term.isPrefix ? this.#nameOf(header, table) : header.term.name;
      if (!names) names = [name];
      else if (!names.includes(name)) names.push(name);
    }
    return names ?? NO_NAMES;
  }

  get passedEscapeLevel(): LineEscapeLevel {
    return this.passedSaw & Saw.lineBreaks ? "line breaks" : this.passedSaw & Saw.escapes ? "escapes" : "plain";
  }

  /**
   * The lines that are not reserved, in the form of `HeaderLines`. They may be a view of the read. Repeats leave
   * `passedCount` here. `added` are plain lines to follow them.
   */
  passedLines(added = NO_BODY): Uint8Array {
    if (this.passedCount === 0) return added;
    if (this.passedSaw & Saw.doubtfulNames) return this.#distinctLines(added);
    let start = this.#linesStart;
    let run: Uint8Array | undefined;
    let copyStart = -1;
    // The reserved lines cut the head into runs.
    for (let header = this.noted; ; header = header.next) {
      if (header && !header.term.isReserved) continue;
      const end = header ? header.start : this.linesEnd;
      if (end > start) {
        if (run) copyStart = this.#copy(run, copyStart, added);
        run = this.#bytes.subarray(start, end);
      }
      if (!header) break;
      start = header.end;
    }
    if (copyStart < 0 && !(this.passedSaw & Saw.otherForm) && added.length === 0) return run as Uint8Array;
    copyStart = this.#copy(run as Uint8Array, copyStart, added);
    if (added.length > 0) block.set(added, blockUsed);
    blockUsed += added.length;
    return block.subarray(copyStart, blockUsed);
  }

  /** Copies the header lines, to let go of the read. */
  detach(): void {
    const shift = this.#linesStart;
    if (shift === 0) return;
    this.#bytes = this.#bytes.slice(shift, this.linesEnd);
    this.#linesStart = 0;
    this.linesEnd -= shift;
    for (let header = this.noted; header; header = header.next) {
      header.start -= shift;
      header.colon -= shift;
      header.valueEnd -= shift;
      header.end -= shift;
    }
  }

  #nameOf({ start, colon }: NotedHeader, table: TextTable<string>): string {
    let name = table.get(this.#bytes, start, colon, this.#version);
    if (name !== undefined) return name;
    name = this.#text(start, colon);
    table.add(this.#bytes, start, colon, this.#version, name);
    return name;
  }

  /** Adds a run to the copy that begins at `copyStart` in the block, or begins one. Returns where that is. */
  #copy(run: Uint8Array, copyStart: number, added: Uint8Array): number {
    const room = 2 * (this.linesEnd - this.#linesStart) + added.length;
    if (copyStart < 0 && blockUsed + room > block.length) {
      block = new Uint8Array(Math.max(room, BLOCK_BYTES));
      blockUsed = 0;
    }
    const runStart = blockUsed;
    if (this.passedSaw & Saw.otherForm) blockUsed = normalise(run, this.#version, block, runStart);
    else {
      block.set(run, runStart);
      blockUsed += run.length;
    }
    return copyStart < 0 ? runStart : copyStart;
  }

  #distinctLines(added: Uint8Array): Uint8Array {
    const passed = [...this.headers].filter(([name]) => !this.find(name)?.term.isReserved);
    this.passedCount = passed.length;
    return utf8.encode(passed.map(([name, value]) => headerLine(name, value, "1.2")).join("") + fromUtf8.decode(added));
  }

  #text(start: number, end: number): string {
    return this.#unescape(this.#decode(start, end));
  }

  #decode(start: number, end: number): string {
    return fromUtf8.decode(this.#bytes.subarray(start, end));
  }

  #unescape(text: string): string {
    return unescapeText(text, this.#version) as string;
  }
}
