import type { Frame } from "./frame.ts";
import { type DecoderOptions, FrameParser } from "./parser/parser.ts";
import { Vocabulary } from "./parser/vocabulary.ts";

const NO_WORDS = new Vocabulary([]);

/** The parser for those who want every header as text. */
export class FrameDecoder extends FrameParser<Frame> {
  constructor(options: DecoderOptions = {}) {
    super(options, NO_WORDS, ({ command, headers, body }) => ({ command, headers, body }));
  }
}
