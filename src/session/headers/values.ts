import { type Headers, quote } from "../../codec/frame.ts";
import { ProtocolError } from "../errors.ts";

/** Digits alone: no sign, space, fraction or exponent. */
export function parseWholeNumber(text: string): number | undefined {
  const value = Number(text);
  return /^\d+$/.test(text) && Number.isSafeInteger(value) ? value : undefined;
}

export function invalidHeader(name: string, accepts: string, value: string): ProtocolError {
  return new ProtocolError("invalid header", `The header ${name} must be ${accepts}, not ${quote(value)}.`);
}

/** Reads an optional header. Case is ignored, because Python clients write True and False. */
export function booleanHeader(name: string, text: string | undefined, fallback: boolean): boolean {
  if (text === undefined) return fallback;
  if (!/^(true|false)$/i.test(text)) throw invalidHeader(name, "true or false", text);
  return text.toLowerCase() === "true";
}

/** Reads an optional header. `accepts` describes the valid values, for the ERROR. */
export function wholeNumberHeader(
  headers: Pick<Headers, "get">,
  name: string,
  accepts: string,
  min = 0,
  max = Number.MAX_SAFE_INTEGER,
): number | undefined {
  const text = headers.get(name);
  if (text === undefined) return undefined;
  const value = parseWholeNumber(text);
  if (value === undefined || value < min || value > max) throw invalidHeader(name, accepts, text);
  return value;
}

/**
 * Reads Artemis's ANYCAST or MULTICAST as the pattern for a name with no prefix. Any other value is refused if the
 * profile has `routingTypes`, and is otherwise taken for the application's own data.
 */
export function routingTypeIn(
  name: string,
  value: string | undefined,
  { routingTypes }: { readonly routingTypes: boolean },
): "queues" | "events" | undefined {
  if (value === undefined) return undefined;
  if (/^(ANY|MULTI)CAST$/i.test(value)) return /^A/i.test(value) ? "queues" : "events";
  if (routingTypes) throw invalidHeader(name, "ANYCAST or MULTICAST", value);
  return undefined;
}
