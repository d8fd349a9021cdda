import { type Message, NO_TAGS, type Tags } from "../../broker/message.ts";
import { canCarry, headerLine, type Version } from "../../codec/dialect.ts";
import type { Spelling } from "../spelling.ts";
import { METADATA_HEADER } from "../tags.ts";

const SCRATCH_BYTES = 32 * 1024;
const MAX_REMEMBERED_LINES = 40;
const utf8 = new TextEncoder();

/**
 * The part of a MESSAGE's head that is the same for every subscriber of one version. The last one is remembered, so an
 * event is encoded once however many receive it, and a run of events with the same headers is encoded once in all.
 */
export class SharedHead {
  /** From the line end before `destination` to the blank line. Valid until the next `encode`. */
  bytes: Uint8Array = new Uint8Array(0);
  /** How many tags the version could not carry. */
  omitted = 0;
  readonly #version: Version;
  readonly #scratch = new Uint8Array(SCRATCH_BYTES);
  /** Most tags are the same from one message to the next. */
  readonly #lines: { name: string; value: string; text: string }[] = [];
  #spelling: Spelling | undefined;
  #channel = "";
  #destinationLine = "";
  #tags: Tags = NO_TAGS;
  #metadata = "";
  #extraLines = "";
  #bodyLength = -1;

  constructor(version: Version) {
    this.#version = version;
  }

  /** `extraLines` are the server's own, already escaped. Tags named in `reserved` are not passed on. */
  encode(message: Message, spelling: Spelling, extraLines: string, reserved: ReadonlySet<string>): void {
    const { channel, tags, metadata, body } = message;
    if (channel !== this.#channel || spelling !== this.#spelling) {
      this.#channel = channel;
      this.#spelling = spelling;
      this.#destinationLine = headerLine("destination", spelling(channel), this.#version);
    } else if (
      tags === this.#tags &&
      body.length === this.#bodyLength &&
      metadata === this.#metadata &&
      extraLines === this.#extraLines
    ) {
      return;
    }
    this.#tags = tags;
    this.#bodyLength = body.length;
    this.#metadata = metadata;
    this.#extraLines = extraLines;
    this.omitted = 0;

    // Ruby's client finds the body's length by searching for the text, so content-length precedes every tag.
    let text = `\n${this.#destinationLine}content-length:${body.length}\n${extraLines}`;
    if (metadata !== "") text += this.#line(0, METADATA_HEADER, metadata);
    let place = 0;
    for (const [name, value] of tags) if (!reserved.has(name)) text += this.#line(++place, name, value);
    text += "\n";
    const fits = 3 * text.length <= SCRATCH_BYTES;
    this.bytes = fits ? this.#scratch.subarray(0, utf8.encodeInto(text, this.#scratch).written) : utf8.encode(text);
  }

  #line(place: number, name: string, value: string): string {
    let line = this.#lines[place];
    if (line?.name !== name || line.value !== value) {
      line = { name, value, text: canCarry(name, value, this.#version) ? headerLine(name, value, this.#version) : "" };
      if (place < MAX_REMEMBERED_LINES) this.#lines[place] = line;
    }
    if (line.text === "") this.omitted++;
    return line.text;
  }
}
