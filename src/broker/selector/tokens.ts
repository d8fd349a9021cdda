/** A selector that cannot be used. */
export class SelectorError extends Error {
  override readonly name = "SelectorError";

  /** `at` counts characters from 0. */
  constructor(problem: string, at: number) {
    super(`${problem} at position ${at + 1}`);
  }
}

export interface Token {
  /** A symbol is an operator, a bracket or a keyword in capitals. */
  readonly kind: "symbol" | "name" | "text" | "number" | "end";
  readonly value: string;
  readonly at: number;
}

const KEYWORDS = /^(AND|OR|NOT|BETWEEN|IN|LIKE|ESCAPE|IS|NULL|TRUE|FALSE)$/i;
const SPACE = /(?:\s|\/\*.*?\*\/)*/sy;
const SYMBOL = /<>|<=|>=|!=|[=<>+\-*/%(),]/y;
const NUMBER = /(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)[lfd]?/iy;
const NAME = /[\p{L}_$][\p{L}\p{N}_$.]*/uy;
const HYPHENATED_NAME = /[\p{L}_$][\p{L}\p{N}_$.-]*/uy;

/** Reads `source` from the position `start`. */
export function tokensOf(source: string, start: number, hasHyphens: boolean): Token[] {
  const tokens: Token[] = [];
  let at = start;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(source);
    at += match?.[0].length ?? 0;
    return match;
  };
  const names = hasHyphens ? HYPHENATED_NAME : NAME;

  const quoted = (quote: string): string => {
    let end = source.indexOf(quote, at + 1);
    while (end >= 0 && source[end + 1] === quote) end = source.indexOf(quote, end + 2);
    if (end < 0) throw new SelectorError("a quote is not closed", at);
    const inner = source.slice(at + 1, end);
    at = end + 1;
    return inner.replaceAll(quote + quote, quote);
  };
  const next = (): [Token["kind"], string] => {
    const first = source[at];
    if (first === "'" || first === '"') return [first === "'" ? "text" : "name", quoted(first)];
    const number = take(NUMBER)?.[0];
    if (number) return ["number", number];
    const word = take(names)?.[0];
    if (word) return KEYWORDS.test(word) ? ["symbol", word.toUpperCase()] : ["name", word];
    const symbol = take(SYMBOL)?.[0];
    if (symbol) return ["symbol", symbol === "!=" ? "<>" : symbol];
    throw new SelectorError(`${JSON.stringify(first)} has no meaning`, at);
  };
  for (take(SPACE); at < source.length; take(SPACE)) {
    const from = at;
    const [kind, value] = next();
    tokens.push({ kind, value, at: from });
  }
  return [...tokens, { kind: "end", value: "", at }];
}
