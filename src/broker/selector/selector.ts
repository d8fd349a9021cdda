import { memoizeLast } from "../primitives/microtasks.ts";
import { SENDER } from "../queues/header-names.ts";
import type { Tags } from "../tags.ts";
import type { SelectorDialect } from "./dialects.ts";
import { type Equality, SelectorParser } from "./parser.ts";
import { SelectorError } from "./tokens.ts";
import type { Expression, SelectorFields } from "./values.ts";

export type { SelectorDialect };

const MAX_CHARACTERS = 4096;
/** What a token takes in memory, roughly. */
const TOKEN_BYTES = 128;

/** A message is decoded once for all its selectors. */
export const fieldsOf = memoizeLast((tags: Tags): SelectorFields => tags.toMap());

/** A stored text: a sender to skip, a mark for Artemis's dialect, and what the client wrote, which never starts so. */
const STORED = /^(?:not-from:(\w+):)?(artemis:)?(.*)$/s;

/** What the client wrote of a `Selector.text`: the same whatever the dialect and the sender to skip. */
export function asWritten(text = ""): string {
  return STORED.exec(text)?.[3] as string;
}

/** Chooses messages by their tags. */
export class Selector {
  /** What to store: `new Selector(text)` gives the same selector again, dialect included. */
  readonly text: string;
  /** The selector's estimated memory. It also serves as a measure of the cost of a match. */
  readonly bytes: number;
  /** An equality that every match satisfies, if there is one. */
  readonly requires: Equality | undefined;
  readonly #condition: Expression;

  /**
   * Give a `dialect` with a client's text, and none with a stored `text`. A stored one is spared the refusals that
   * earlier releases did not make, so that their data always opens. `notFrom` is the `SENDER` tag of messages that
   * never match; with it, the text may be empty. Throws a `SelectorError`.
   */
  constructor(source: string, dialect?: SelectorDialect, notFrom?: string) {
    const [, sender = notFrom, mark, text = source] = (!dialect && STORED.exec(source)) || [];
    if (text.length > MAX_CHARACTERS)
      throw new SelectorError(`it passes the limit of ${MAX_CHARACTERS} characters`, MAX_CHARACTERS);
    const isArtemis = dialect === "artemis" || mark !== undefined;
    const parser = new SelectorParser(text || (sender ? "TRUE" : ""), isArtemis ? "artemis" : "classic", !dialect);
    const { evaluate: condition, requires } = parser.whole();
    this.requires = requires;
    this.text = `${sender ? `not-from:${sender}:` : ""}${isArtemis ? "artemis:" : ""}${text}`;
    this.bytes = parser.tokens.length * TOKEN_BYTES + 8 * text.length;
    this.#condition = sender ? (fields) => fields.get(SENDER) !== sender && condition(fields) : condition;
  }

  matches(tags: Tags): boolean {
    return this.#condition(fieldsOf(tags)) === true;
  }
}
