import { memoizeLast } from "../primitives/microtasks.ts";
import type { Tags } from "../tags.ts";
import type { SelectorDialect } from "./dialects.ts";
import { SelectorParser } from "./parser.ts";
import { SelectorError } from "./tokens.ts";
import type { Expression, SelectorFields } from "./values.ts";

export type { SelectorDialect };

const MAX_CHARACTERS = 4096;
/** What a token takes in memory, roughly. */
const TOKEN_BYTES = 128;

/** A message is decoded once for all its selectors. */
const fieldsOf = memoizeLast((tags: Tags): SelectorFields => new Map(tags));

/** Starts the stored text of an Artemis selector. No valid selector starts like this. */
const ARTEMIS_MARK = "artemis:";

function asWritten(text: string | undefined): string | undefined {
  return text?.startsWith(ARTEMIS_MARK) ? text.slice(ARTEMIS_MARK.length) : text;
}

/** Returns true if clients wrote the two `Selector.text`s the same, whatever their dialects. */
export function isSameSelector(a: string | undefined, b: string | undefined): boolean {
  return asWritten(a) === asWritten(b);
}

/** Chooses messages by their tags. */
export class Selector {
  /** What to store: `new Selector(text)` gives the same selector again, dialect included. */
  readonly text: string;
  /** The selector's estimated memory. It also serves as a measure of the cost of a match. */
  readonly bytes: number;
  readonly #condition: Expression;

  /**
   * Give a `dialect` with a client's text, and none with a stored `text`. A stored one is spared the refusals that
   * earlier releases did not make, so that their data always opens. Throws a `SelectorError`.
   */
  constructor(source: string, dialect?: SelectorDialect) {
    const text = dialect ? source : (asWritten(source) as string);
    if (text.length > MAX_CHARACTERS)
      throw new SelectorError(`it passes the limit of ${MAX_CHARACTERS} characters`, MAX_CHARACTERS);
    const parser = new SelectorParser(text, dialect ?? (text === source ? "classic" : "artemis"), !dialect);
    this.text = dialect === "artemis" ? ARTEMIS_MARK + source : source;
    this.bytes = parser.tokens.length * TOKEN_BYTES + 8 * text.length;
    this.#condition = parser.whole();
  }

  matches(tags: Tags): boolean {
    return this.#condition(fieldsOf(tags)) === true;
  }
}
