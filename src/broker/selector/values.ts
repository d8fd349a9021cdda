// A selector's values and operators. A header is text, and is converted when compared with a number or a boolean.

import { memoizeLast } from "../primitives/microtasks.ts";
import type { Tags } from "../tags.ts";

/** `null` is SQL's unknown. */
export type Value = string | number | boolean | null;
export type Truth = boolean | null;
export type SelectorFields = ReadonlyMap<string, string>;
export type Expression = (fields: SelectorFields) => Value;

const NUMERAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;

/** JMS's names for what STOMP keeps in headers. */
const JMS_FIELDS = new Map<string, Expression>([
  ["JMSCorrelationID", (fields) => fields.get("correlation-id") ?? null],
  ["JMSType", (fields) => fields.get("type") ?? null],
  ["JMSReplyTo", (fields) => fields.get("reply-to") ?? null],
  ["JMSPriority", (fields) => numberOf(fields.get("stompgate-priority") ?? fields.get("priority") ?? 4)],
  ["JMSTimestamp", (fields) => numberOf(fields.get("timestamp") ?? null)],
  ["JMSExpiration", (fields) => numberOf(fields.get("expires") ?? 0)],
  ["JMSDeliveryMode", (fields) => (truthOf(fields.get("persistent") ?? null) ? "PERSISTENT" : "NON_PERSISTENT")],
]);

/** A message is decoded once for all its selectors. */
export const fieldsOf = memoizeLast((tags: Tags): SelectorFields => new Map(tags));

export function field(name: string): Expression {
  const jms = JMS_FIELDS.get(name);
  return jms ? (fields) => fields.get(name) ?? jms(fields) : (fields) => fields.get(name) ?? null;
}

const converted: { text: string; number: number | null } = { text: "", number: null };

export function numberOf(value: Value): number | null {
  if (typeof value === "number") return value;
  if (typeof value !== "string") return null;
  // Many selectors convert the same header one after another, so the last conversion is cached.
  if (value !== converted.text)
    [converted.text, converted.number] = [value, NUMERAL.test(value) ? Number(value) : null];
  return converted.number;
}

export function truthOf(value: Value): Truth {
  if (typeof value !== "string") return typeof value === "boolean" ? value : null;
  return /^(true|false)$/i.test(value) ? value.length === 4 : null;
}

export function not(truth: Truth): Truth {
  return truth === null ? null : !truth;
}

/** AND if `decisive` is false, and OR if it is true. */
export function junction(operands: readonly Expression[], decisive: boolean): Expression {
  return (fields) => {
    let result: Truth = !decisive;
    for (const operand of operands) {
      const truth = truthOf(operand(fields));
      if (truth === decisive) return decisive;
      if (truth === null) result = null;
    }
    return result;
  };
}

/** Values that cannot be converted to one type are unequal, and `less` is false for them either way round. */
export function equal(left: Value, right: Value): Truth {
  if (left === null || right === null) return null;
  if (typeof left === typeof right) return left === right;
  const convert = typeof left === "number" || typeof right === "number" ? numberOf : truthOf;
  return convert(left) === convert(right);
}

export function less(left: Value, right: Value, orEqual: boolean): Truth {
  if (left === null || right === null) return null;
  const [a, b] =
    typeof left === "string" && typeof right === "string" ? [left, right] : [numberOf(left), numberOf(right)];
  return a !== null && b !== null && (orEqual ? a <= b : a < b);
}

export const COMPARISONS: Readonly<Record<string, (left: Value, right: Value) => Truth>> = {
  "=": equal,
  "<>": (left, right) => not(equal(left, right)),
  "<": (left, right) => less(left, right, false),
  "<=": (left, right) => less(left, right, true),
  ">": (left, right) => less(right, left, false),
  ">=": (left, right) => less(right, left, true),
};

export const ARITHMETIC: Readonly<Record<string, (left: number, right: number) => number>> = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / right,
  "%": (left, right) => left % right,
};
