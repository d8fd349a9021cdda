// JMS's subset of SQL-92, parsed by recursive descent straight into closures.
import type { Tags } from "../tags.ts";
import { likeMatcher } from "./like.ts";
import { SelectorError, type Token, tokensOf } from "./tokens.ts";
import {
  ARITHMETIC,
  COMPARISONS,
  type Expression,
  equal,
  field,
  fieldsOf,
  junction,
  less,
  not,
  numberOf,
  truthOf,
  type Value,
} from "./values.ts";

const MAX_CHARACTERS = 4096;
const MAX_DEPTH = 64;
/** What a token takes in memory, roughly. */
const TOKEN_BYTES = 128;

/** A message has these fields only once it is delivered, so a selector cannot use them. */
const OF_A_DELIVERY = ["JMSMessageID", "JMSRedelivered", "JMSXDeliveryCount", "JMSDestination"];

/** The broker whose answers a selector gives: ActiveMQ Classic or ActiveMQ Artemis. */
export type SelectorDialect = "classic" | "artemis";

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

  /** Give a `dialect` with a client's text, and none with a stored `text`. Throws a `SelectorError`. */
  constructor(source: string, dialect?: SelectorDialect) {
    const text = dialect ? source : (asWritten(source) as string);
    if (text.length > MAX_CHARACTERS)
      throw new SelectorError(`it passes the limit of ${MAX_CHARACTERS} characters`, MAX_CHARACTERS);
    const tokens = tokensOf(text);
    this.text = dialect === "artemis" ? ARTEMIS_MARK + source : source;
    this.bytes = tokens.length * TOKEN_BYTES + 8 * text.length;
    this.#condition = new SelectorParser(tokens).whole();
  }

  matches(tags: Tags): boolean {
    return truthOf(this.#condition(fieldsOf(tags))) === true;
  }
}

/** A header has the type "any", since its text is converted to whatever the operator needs. */
type ValueType = "condition" | "number" | "text" | "any";

interface TypedExpression {
  readonly kind: ValueType;
  readonly at: number;
  readonly evaluate: Expression;
}

const KIND_NAMES = { condition: "a condition", number: "a number", text: "text" };

function expect(kind: keyof typeof KIND_NAMES, term: TypedExpression): Expression {
  if (term.kind !== kind && term.kind !== "any") throw new SelectorError(`${KIND_NAMES[kind]} is expected`, term.at);
  return term.evaluate;
}

class SelectorParser {
  readonly #tokens: readonly Token[];
  #next = 0;
  #depth = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  whole(): Expression {
    const term = this.#or();
    this.#require("end", "an operator or the end");
    return expect("condition", term);
  }

  #or(): TypedExpression {
    return this.#junction("OR", () => this.#junction("AND", () => this.#not()));
  }

  #junction(word: "AND" | "OR", operand: () => TypedExpression): TypedExpression {
    const terms: [TypedExpression, ...TypedExpression[]] = [operand()];
    while (this.#accept(word)) terms.push(operand());
    if (terms.length === 1) return terms[0];
    const operands = terms.map((term) => expect("condition", term));
    return { kind: "condition", at: terms[0].at, evaluate: junction(operands, word === "OR") };
  }

  #not(): TypedExpression {
    const { at } = this.#token;
    if (!this.#accept("NOT")) return this.#predicate();
    const operand = expect(
      "condition",
      this.#nested(() => this.#not()),
    );
    return { kind: "condition", at, evaluate: (fields) => not(truthOf(operand(fields))) };
  }

  #predicate(): TypedExpression {
    const subject = this.#sum();
    const condition = (evaluate: Expression): TypedExpression => ({ kind: "condition", at: subject.at, evaluate });
    const compare = COMPARISONS[this.#accept(...Object.keys(COMPARISONS)) ?? ""];
    if (compare) {
      const [left, right] = [subject.evaluate, this.#sum().evaluate];
      return condition((fields) => compare(left(fields), right(fields)));
    }
    const is = this.#accept("IS");
    const negated = this.#accept("NOT");
    const word = is ? this.#accept("NULL") : this.#accept("BETWEEN", "IN", "LIKE");
    if (!word && (is ?? negated)) throw this.#unexpected(is ? "NULL" : "BETWEEN, IN or LIKE");
    if (!word) return subject;
    const test = this.#test(word, subject);
    return condition(negated ? (fields) => not(truthOf(test(fields))) : test);
  }

  #test(word: string, term: TypedExpression): Expression {
    const subject = term.evaluate;
    if (word === "NULL") return (fields) => subject(fields) === null;
    if (word === "IN") return this.#among(subject);
    if (word === "LIKE") return this.#like(expect("text", term));
    const low = this.#sum().evaluate;
    this.#require("symbol", "AND", "AND");
    const high = this.#sum().evaluate;
    const isAbove: Expression = (fields) => less(low(fields), subject(fields), true);
    return junction([isAbove, (fields) => less(subject(fields), high(fields), true)], false);
  }

  #among(subject: Expression): Expression {
    const choices: Expression[] = [];
    this.#require("symbol", '"("', "(");
    do choices.push(this.#signed().evaluate);
    while (this.#accept(","));
    this.#require("symbol", '"," or ")"', ")");
    return junction(
      choices.map((choice) => (fields) => equal(subject(fields), choice(fields))),
      true,
    );
  }

  #like(subject: Expression): Expression {
    const pattern = this.#require("text", "a pattern in single quotes");
    const marker = this.#accept("ESCAPE") ? this.#require("text", "a character in single quotes") : undefined;
    if (marker && [...marker.value].length !== 1) throw new SelectorError("one character is expected", marker.at);
    const matches = likeMatcher(pattern.value, marker?.value, pattern.at);
    return (fields) => {
      const value = subject(fields);
      return value === null ? null : matches(String(value));
    };
  }

  #sum(): TypedExpression {
    return this.#chain(["+", "-"], () => this.#chain(["*", "/", "%"], () => this.#signed()));
  }

  #chain(operators: readonly string[], operand: () => TypedExpression): TypedExpression {
    const first = operand();
    const steps: [(typeof ARITHMETIC)[string], Expression][] = [];
    for (let operator = this.#accept(...operators); operator; operator = this.#accept(...operators))
      steps.push([ARITHMETIC[operator] as (typeof ARITHMETIC)[string], expect("number", operand())]);
    if (steps.length === 0) return first;
    const start = expect("number", first);
    const evaluate: Expression = (fields) => {
      let result = numberOf(start(fields)) ?? Number.NaN;
      for (const [apply, next] of steps) result = apply(result, numberOf(next(fields)) ?? Number.NaN);
      return Number.isNaN(result) ? null : result;
    };
    return { kind: "number", at: first.at, evaluate };
  }

  #signed(): TypedExpression {
    const { at } = this.#token;
    const sign = this.#accept("+", "-");
    if (!sign) return this.#primary();
    const operand = expect(
      "number",
      this.#nested(() => this.#signed()),
    );
    const evaluate: Expression = (fields) => {
      const number = numberOf(operand(fields));
      return number !== null && sign === "-" ? -number : number;
    };
    return { kind: "number", at, evaluate };
  }

  #primary(): TypedExpression {
    const { kind, value, at } = this.#token;
    const constant = (of: ValueType, result: Value): TypedExpression => ({ kind: of, at, evaluate: () => result });
    if (this.#accept("(")) {
      const inner = this.#nested(() => this.#or());
      this.#require("symbol", '")"', ")");
      return inner;
    }
    if (this.#accept("TRUE", "FALSE")) return constant("condition", value === "TRUE");
    if (this.#accept("NULL")) return constant("any", null);
    if (kind === "symbol" || kind === "end") throw this.#unexpected("a name or a value");
    this.#next++;
    if (kind === "name" && OF_A_DELIVERY.includes(value)) throw new SelectorError(`${value} cannot be selected on`, at);
    if (kind === "name") return { kind: "any", at, evaluate: field(value) };
    return constant(kind, kind === "number" ? Number(value) : value);
  }

  #nested(parse: () => TypedExpression): TypedExpression {
    if (++this.#depth > MAX_DEPTH) throw new SelectorError(`it nests deeper than ${MAX_DEPTH}`, this.#token.at);
    const term = parse();
    this.#depth--;
    return term;
  }

  get #token(): Token {
    return this.#tokens[this.#next] as Token;
  }

  #accept(...symbols: string[]): string | undefined {
    const { kind, value } = this.#token;
    if (kind !== "symbol" || !symbols.includes(value)) return undefined;
    this.#next++;
    return value;
  }

  #require(kind: Token["kind"], description: string, value?: string): Token {
    const token = this.#token;
    if (token.kind !== kind || (value ?? token.value) !== token.value) throw this.#unexpected(description);
    this.#next++;
    return token;
  }

  #unexpected(description: string): SelectorError {
    return new SelectorError(`${description} is expected`, this.#token.at);
  }
}
