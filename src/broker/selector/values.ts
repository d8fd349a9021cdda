// A selector's values and operators. A header is text, and may be converted when it meets a number or a boolean.

/** `null` is SQL's unknown. A whole number is a `bigint`, because a `number` would round a 19-digit id. */
export type Value = string | Numeric | boolean | null;
export type Numeric = bigint | number;
export type Truth = boolean | null;
export type SelectorFields = ReadonlyMap<string, string>;
export type Expression = (fields: SelectorFields) => Value;
/** Reads a text as the kind of value that `other` is. Returns null if it cannot. */
export type Conversion = (text: string, other: Numeric | boolean) => Value;

/** The digits are capped, because the time to make a `bigint` grows faster than their count. */
const WHOLE = /^[+-]?\d{1,100}$/;
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const EXACT_BELOW = 2n ** 64n;

const converted: { text: string; number: Numeric | null } = { text: "", number: null };

export function numberOf(value: Value): Numeric | null {
  if (typeof value !== "string") return typeof value === "boolean" ? null : value;
  // Many selectors convert the same header one after another, so the last conversion is cached.
  if (value !== converted.text) {
    converted.text = value;
    converted.number = WHOLE.test(value) ? BigInt(value) : DECIMAL.test(value) ? Number(value) : null;
  }
  return converted.number;
}

export const onlyNumber = (value: Value): Numeric | null => (isNumeric(value) ? value : null);

/** As in Java, any text but "true" is false, and a decimal may be padded, be infinite, or end in `d` or `f`. */
export const toAnyNumber: Conversion = (text, other) => {
  if (typeof other === "boolean") return /^true$/i.test(text);
  const number = numberOf(text);
  if (number !== null || typeof other === "bigint") return number;
  return /^[+-]?Infinity$/.test(text) ? Number(text) : numberOf(text.trim().replace(/[df]$/i, ""));
};

/** Values that any dialect takes for equal have the same key, such as "042" and 42. Unequal ones may share one too. */
export function keyOf(value: Value): Value {
  const number = typeof value === "string" ? toAnyNumber(value, 0) : value;
  return number === null ? value : Number(number);
}

/** Like `toAnyNumber`, but "2.5" is no number when it meets a whole one. */
export const toSameType: Conversion = (text, other) => {
  const value = toAnyNumber(text, other);
  return typeof other === "bigint" && typeof value !== "bigint" ? null : value;
};

export function not(truth: Value): Truth {
  return truth === null ? null : !truth;
}

/** AND if `decisive` is false, and OR if it is true. */
export function junction(operands: readonly Expression[], decisive: boolean): Expression {
  return (fields) => {
    let result: Truth = !decisive;
    for (const operand of operands) {
      const truth = operand(fields);
      if (truth === decisive) return decisive;
      if (truth === null) result = null;
    }
    return result;
  };
}

type Known = NonNullable<Value>;

const TESTS = {
  "=": (left, right) => left === right,
  "<>": (left, right) => left !== right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
} as const satisfies Record<string, (left: Known, right: Known) => boolean>;
export type Comparator = keyof typeof TESTS;
export const COMPARATORS = Object.keys(TESTS) as Comparator[];

const isNumeric = (value: Value): value is Numeric => typeof value === "bigint" || typeof value === "number";

/** Values that cannot be converted to one type are unequal, and neither is the greater. */
export function comparison(left: Expression, operator: Comparator, right: Expression, convert: Conversion): Expression {
  const test = TESTS[operator];
  return (fields) => {
    let a = left(fields);
    let b = right(fields);
    if (a === null || b === null) return null;
    if (typeof a === "string") {
      // Two texts and `=` are by far the most common, and this spares them a call.
      if (typeof b === "string") return operator === "=" ? a === b : test(a, b);
      a = convert(a, b);
    } else if (typeof b === "string") b = convert(b, a);
    if (typeof a === "bigint" && typeof b === "bigint") return test(a, b);
    if (typeof a === "boolean" && typeof b === "boolean") return test(a, b);
    return isNumeric(a) && isNumeric(b) ? test(Number(a), Number(b)) : operator === "<>";
  };
}

/** How each operator works on decimals, and on whole numbers. In both brokers, `/` and `%` give a decimal. */
const ARITHMETIC = {
  "+": { decimal: (a, b) => a + b, whole: (a, b) => a + b },
  "-": { decimal: (a, b) => a - b, whole: (a, b) => a - b },
  "*": { decimal: (a, b) => a * b, whole: (a, b) => a * b },
  "/": { decimal: (a, b) => a / b, whole: (a, b) => Number(a) / Number(b) },
  "%": { decimal: (a, b) => a % b, whole: (a, b) => (b === 0n ? Number.NaN : Number(a % b)) },
} as const satisfies Record<string, { decimal(a: number, b: number): number; whole(a: bigint, b: bigint): Numeric }>;
export type ArithmeticOperator = keyof typeof ARITHMETIC;

export function calculate(a: Numeric | null, operator: ArithmeticOperator, b: Numeric | null): Numeric | null {
  if (a === null || b === null) return null;
  const { decimal, whole } = ARITHMETIC[operator];
  const result = typeof a === "bigint" && typeof b === "bigint" ? whole(a, b) : decimal(Number(a), Number(b));
  if (typeof result === "number") return Number.isNaN(result) ? null : result;
  // A result past 64 bits becomes a decimal, or else a long product would grow without bound.
  return result > -EXACT_BELOW && result < EXACT_BELOW ? result : Number(result);
}
