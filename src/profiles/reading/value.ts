import { quote } from "../../codec/frame.ts";
import { ProtocolError } from "../refusals.ts";

/** Digits alone: no sign, space, fraction or exponent. */
export function parseWholeNumber(text: string): number | undefined {
  const value = Number(text);
  return /^\d+$/.test(text) && Number.isSafeInteger(value) ? value : undefined;
}

/** A header, and the ways to read its value. The methods throw if it is not valid, and the getters never do. */
export class HeaderValue {
  readonly name: string;
  readonly text: string;

  constructor(name: string, text: string) {
    this.name = name;
    this.text = text;
  }

  /** Case is ignored, because Python clients write True and False. */
  get isTrue(): boolean {
    return /^true$/i.test(this.text);
  }

  get isFalse(): boolean {
    return /^false$/i.test(this.text);
  }

  /** A whole number that may have a sign, and spaces around it. */
  get signed(): number | undefined {
    return /^\s*[+-]?\d+\s*$/.test(this.text) ? Number(this.text) : undefined;
  }

  boolean(): boolean {
    return this.isTrue || (!this.isFalse && this.refuse("true or false"));
  }

  /** `accepts` describes the valid values, for the ERROR. */
  whole(accepts = "a whole number", min = 0, max = Number.MAX_SAFE_INTEGER): number {
    const value = parseWholeNumber(this.text);
    return value === undefined || value < min || value > max ? this.refuse(accepts) : value;
  }

  /** Like `whole`, but reads the value as `signed` does. */
  integer(accepts = "a whole number", min = Number.NEGATIVE_INFINITY): number {
    const value = this.signed;
    return value === undefined || value < min ? this.refuse(accepts) : value;
  }

  refuse(accepts: string): never {
    throw new ProtocolError("invalid header", `The header ${this.name} must be ${accepts}, not ${quote(this.text)}.`);
  }
}
