// JMS's subset of SQL-92, parsed by recursive descent straight into closures.
import { CLASSIC_RECORD, header, NAMES, NUMERIC_NAME, type SelectorDialect } from "./dialects.ts";
import { likeMatcher } from "./like.ts";
import { SelectorError, type Token, tokensOf } from "./tokens.ts";
import {
  type ArithmeticOperator,
  COMPARATORS,
  type Comparator,
  type Conversion,
  calculate,
  comparison,
  type Expression,
  junction,
  keyOf,
  type Numeric,
  not,
  numberOf,
  onlyNumber,
  toAnyNumber,
  toSameType,
  type Value,
} from "./values.ts";

const MAX_DEPTH = 64;
const NO_FIELDS = new Map<string, string>();
/** Artemis's prefixes for a selector. Where one is repeated, the last counts. */
const OPTION = /(no_)?(convert_string_expressions|hyphenated_props):/gy;

/** A name has the type "any", since a header's text may be converted to whatever the operator needs. */
type ValueType = "condition" | "number" | "text" | "any";

/** A test that a name has one value. `name` is qualified by its dialect, in which it always reads the same. */
export interface Equality {
  readonly name: string;
  readonly read: Expression;
  readonly key: Value;
}

interface TypedExpression {
  readonly kind: ValueType;
  readonly at: number;
  readonly evaluate: Expression;
  /** Set for a name whose value is text. */
  readonly isHeader?: boolean;
  /** Set if it starts with such a name and a `+`, which in both brokers joins texts. */
  readonly mayJoin?: boolean;
  /** One of these is set for a bare name, and for a text or number. */
  readonly name?: string;
  readonly literal?: Value;
  /** The condition is never true unless this holds. */
  readonly requires?: Equality | undefined;
}

const KIND_NAMES = { condition: "a condition", number: "a number", text: "text" };

function expect(kind: keyof typeof KIND_NAMES, term: TypedExpression): Expression {
  if (term.kind !== kind && term.kind !== "any") throw new SelectorError(`${KIND_NAMES[kind]} is expected`, term.at);
  return term.evaluate;
}

function equalityOf({ name, evaluate }: TypedExpression, { literal }: TypedExpression): Equality | undefined {
  return name === undefined || literal === undefined ? undefined : { name, read: evaluate, key: keyOf(literal) };
}

/** Reads a number as Java does: `0x1F` is hexadecimal, `017` is octal, and `1f` and `1d` are decimals. */
function literalOf(text: string): Numeric {
  const whole = /^(0x[\da-f]+|\d+)l?$/i.exec(text)?.[1];
  return whole ? BigInt(whole.replace(/^0(?=[0-7]+$)/, "0o")) : Number(text.replace(/[lfd]$/i, ""));
}

export class SelectorParser {
  readonly tokens: readonly Token[];
  readonly #dialect: SelectorDialect;
  readonly #isStored: boolean;
  /** Classic always converts a header for a comparison. Artemis does so only if a prefix asks for it. */
  readonly #converts: boolean;
  #next = 0;
  #depth = 0;

  constructor(text: string, dialect: SelectorDialect, isStored: boolean) {
    const options = new Set<string | undefined>();
    let start = 0;
    for (const [prefix, no, option] of text.matchAll(OPTION)) {
      if (!no) options.add(option);
      else if (dialect === "artemis") options.delete(option);
      start += prefix.length;
    }
    this.tokens = tokensOf(text, start, options.has("hyphenated_props"));
    this.#dialect = dialect;
    this.#isStored = isStored;
    this.#converts = dialect === "classic" || options.has("convert_string_expressions");
    // With no line break after it, `--` is two minus signs to the brokers too.
    const lastBreak = Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r"));
    const comment = this.tokens.find(({ at }) => at < lastBreak && text.startsWith("--", at));
    if (comment) this.#refuse("a comment must be written as /* ... */", comment.at);
  }

  whole(): Pick<TypedExpression, "evaluate" | "requires"> {
    const term = this.#or();
    this.#require("end", "an operator or the end");
    return { evaluate: this.#condition(term), requires: term.requires };
  }

  #or(): TypedExpression {
    return this.#junction("OR", () => this.#junction("AND", () => this.#not()));
  }

  #junction(word: "AND" | "OR", operand: () => TypedExpression): TypedExpression {
    const terms: [TypedExpression, ...TypedExpression[]] = [operand()];
    while (this.#accept(word)) terms.push(operand());
    if (terms.length === 1) return terms[0];
    const operands = terms.map((term) => this.#condition(term));
    const requires = word === "AND" ? terms.find((term) => term.requires)?.requires : undefined;
    return { kind: "condition", at: terms[0].at, evaluate: junction(operands, word === "OR"), requires };
  }

  #not(): TypedExpression {
    const { at } = this.#token;
    if (!this.#accept("NOT")) return this.#predicate();
    const operand = this.#condition(this.#nested(() => this.#not()));
    return { kind: "condition", at, evaluate: (fields) => not(operand(fields)) };
  }

  /** To Artemis, a header that stands alone is never true. */
  #condition(term: TypedExpression): Expression {
    const evaluate = expect("condition", term);
    if (term.kind === "condition") return evaluate;
    return comparison(evaluate, "=", () => true, this.#dialect === "classic" ? toAnyNumber : () => null);
  }

  #predicate(): TypedExpression {
    const subject = this.#sum();
    const condition = (evaluate: Expression): TypedExpression => ({ kind: "condition", at: subject.at, evaluate });
    const comparator = this.#accept(...COMPARATORS);
    if (comparator) {
      const other = this.#sum();
      const requires = comparator === "=" ? (equalityOf(subject, other) ?? equalityOf(other, subject)) : undefined;
      return { ...condition(this.#compare(subject, comparator, other)), requires };
    }
    const is = this.#accept("IS");
    const negated = this.#accept("NOT");
    const word = is ? this.#accept("NULL") : this.#accept("BETWEEN", "IN", "LIKE");
    if (!word && (is ?? negated)) throw this.#unexpected(is ? "NULL" : "BETWEEN, IN or LIKE");
    if (!word) return subject;
    if (word === "BETWEEN") return condition(this.#between(subject, negated !== undefined));
    const test: Expression =
      word === "NULL"
        ? (fields) => subject.evaluate(fields) === null
        : word === "IN"
          ? this.#among(subject)
          : this.#like(expect("text", subject));
    return condition(negated ? (fields) => not(test(fields)) : test);
  }

  #compare(left: TypedExpression, comparator: Comparator, right: TypedExpression): Expression {
    if ((left.mayJoin && right.kind === "text") || (right.mayJoin && left.kind === "text"))
      this.#refuse("+ cannot join texts", left.at);
    const convert: Conversion = this.#dialect === "classic" ? toAnyNumber : this.#converts ? toSameType : () => null;
    return comparison(left.evaluate, comparator, right.evaluate, convert);
  }

  /** A header that is no number is neither between two numbers nor outside them. */
  #between(subject: TypedExpression, isOutside: boolean): Expression {
    const low = this.#compare(subject, isOutside ? "<" : ">=", this.#sum());
    this.#require("symbol", "AND", "AND");
    return junction([low, this.#compare(subject, isOutside ? ">" : "<=", this.#sum())], isOutside);
  }

  #among(subject: TypedExpression): Expression {
    const choices: TypedExpression[] = [];
    this.#require("symbol", '"("', "(");
    do choices.push(this.#signed());
    while (this.#accept(","));
    this.#require("symbol", '"," or ")"', ")");
    // The brokers allow only texts in the list. Anything else is our own addition, and means a row of `=`.
    if (choices.some(({ kind }) => kind !== "text")) {
      if (!this.#converts) for (const choice of choices) expect("text", choice);
      return junction(
        choices.map((choice) => this.#compare(subject, "=", choice)),
        true,
      );
    }
    if (subject.kind === "number") this.#refuse("text is expected", subject.at);
    const texts = new Set(choices.map(({ evaluate }) => evaluate(NO_FIELDS)));
    return (fields) => {
      const value = subject.evaluate(fields);
      return typeof value === "string" ? texts.has(value) : null;
    };
  }

  #like(subject: Expression): Expression {
    const pattern = this.#require("text", "a pattern in single quotes");
    const marker = this.#accept("ESCAPE") ? this.#require("text", "a character in single quotes") : undefined;
    if (marker && [...marker.value].length !== 1) throw new SelectorError("one character is expected", marker.at);
    const matches = likeMatcher(pattern.value, marker?.value, pattern.at);
    return (fields) => {
      const value = subject(fields);
      return value === null ? null : typeof value === "string" && matches(value);
    };
  }

  #sum(): TypedExpression {
    return this.#chain(["+", "-"], () => this.#chain(["*", "/", "%"], () => this.#signed()));
  }

  #chain(operators: readonly ArithmeticOperator[], operand: () => TypedExpression): TypedExpression {
    const first = operand();
    const steps: [ArithmeticOperator, Expression][] = [];
    for (let operator = this.#accept(...operators); operator; operator = this.#accept(...operators))
      steps.push([operator, expect("number", operand())]);
    if (steps.length === 0) return first;
    const start = expect("number", first);
    const mayJoin = first.mayJoin || (first.isHeader === true && steps[0]?.[0] === "+");
    if (mayJoin && this.#dialect === "artemis")
      this.#refuse("+ after a header would join texts: put a number first", first.at);
    const read = this.#converts ? numberOf : onlyNumber;
    const evaluate: Expression = (fields) => {
      let result = read(start(fields));
      for (const [operator, next] of steps) result = calculate(result, operator, read(next(fields)));
      return result;
    };
    return { kind: "number", at: first.at, evaluate, mayJoin };
  }

  #signed(): TypedExpression {
    const { at } = this.#token;
    const sign = this.#accept("+", "-");
    if (!sign) return this.#primary();
    const term = this.#nested(() => this.#signed());
    const operand = expect("number", term);
    if (sign === "+") return term;
    // Artemis converts no header for a minus sign, whatever the prefix.
    const read = this.#dialect === "classic" ? numberOf : onlyNumber;
    const evaluate: Expression = (fields) => {
      const number = read(operand(fields));
      return number === null ? null : -number;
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
    if (this.#accept("NULL")) {
      this.#refuse("NULL equals nothing: write IS NULL or IS NOT NULL", at);
      return constant("any", null);
    }
    if (kind === "symbol" || kind === "end") throw this.#unexpected("a name or a value");
    this.#next++;
    if (kind === "name") return this.#name(value, at);
    if (kind === "number" && /^0\d*[89]\d*l?$/i.test(value))
      this.#refuse("a number that starts with 0 is octal, and has no 8 or 9", at);
    const literal = kind === "text" ? value : literalOf(value);
    return { ...constant(kind, literal), literal };
  }

  #name(name: string, at: number): TypedExpression {
    const { fields, unavailable } = NAMES[this.#dialect];
    if (unavailable.test(name)) throw new SelectorError(`${name} cannot be selected on`, at);
    if (this.#dialect === "classic" && CLASSIC_RECORD.test(name)) this.#refuse(`${name} cannot be selected on`, at);
    if (/^X(PATH|QUERY)$/i.test(name) ? this.#token.kind === "text" : this.#accept("("))
      throw new SelectorError(`${name} is not supported, nor is any other function`, at);
    // Classic has no reply address that starts with a slash, so whoever compares with one means the header as sent.
    const other = this.tokens.slice(this.#next, this.#next + 4).find(({ kind }) => kind === "text");
    if (name === "JMSReplyTo" && other?.value.startsWith("/"))
      return { kind: "any", at, evaluate: header(name, "reply-to") };
    const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
    const evaluate = field ?? header(name);
    return { kind: "any", at, evaluate, isHeader: !NUMERIC_NAME.test(name), name: `${this.#dialect} ${name}` };
  }

  /** For what earlier releases accepted, and so may be in stored data. */
  #refuse(problem: string, at: number): void {
    if (!this.#isStored) throw new SelectorError(problem, at);
  }

  #nested(parse: () => TypedExpression): TypedExpression {
    if (++this.#depth > MAX_DEPTH) throw new SelectorError(`it nests deeper than ${MAX_DEPTH}`, this.#token.at);
    const term = parse();
    this.#depth--;
    return term;
  }

  get #token(): Token {
    return this.tokens[this.#next] as Token;
  }

  #accept<Word extends string>(...symbols: Word[]): Word | undefined {
    const { kind, value } = this.#token;
    if (kind !== "symbol" || !symbols.includes(value as Word)) return undefined;
    this.#next++;
    return value as Word;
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
