import type { StoreStart } from "../../broker/broker.ts";
import { quote } from "../../codec/frame.ts";
import { ProtocolError } from "../refusals.ts";
import { parseWholeNumber } from "./value.ts";

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[Tt ]((?:[01]\d|2[0-3]):[0-5]\d):([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/;

/** Reads `start-from` and `start-value`. */
export function parseStoreStart(from: string, text: string | undefined, now: number): StoreStart {
  const value = (parse: (text: string) => number | undefined, accepts: string): number => {
    const parsed = text === undefined ? undefined : parse(text);
    if (parsed !== undefined) return parsed;
    const given = text === undefined ? "" : `, not ${quote(text)}`;
    throw new ProtocolError(
      "invalid subscription",
      `start-from:${from} needs a start-value that is ${accepts}${given}.`,
    );
  };

  switch (from) {
    case "new":
    case "first":
    case "last":
      if (text !== undefined)
        throw new ProtocolError("invalid subscription", `start-from:${from} takes no start-value.`);
      return { from };
    case "sequence":
      return { from, sequence: value(parseWholeNumber, "a whole number, 0 or more") };
    case "time":
      return {
        from,
        time: value((time) => secondsAsMs(time) ?? parseTimestamp(time), "an RFC 3339 time or Unix seconds"),
      };
    case "time-delta":
      return {
        from: "time",
        time: Math.max(0, now - value((delta) => secondsAsMs(delta) || undefined, "seconds, more than 0")),
      };
    default:
      throw new ProtocolError(
        "invalid subscription",
        `start-from must be new, first, last, sequence, time or time-delta, not ${quote(from)}.`,
      );
  }
}

function secondsAsMs(text: string): number | undefined {
  const ms = Math.round(Number(text) * 1000);
  return /^\d+(\.\d+)?$/.test(text) && Number.isSafeInteger(ms) ? ms : undefined;
}

function parseTimestamp(text: string): number | undefined {
  const [, date, minute, second, fraction, zone] = RFC_3339.exec(text) ?? [];
  const minuteStart = Date.parse(`${date}T${minute}:00${zone?.toUpperCase()}`);
  // Date.parse takes 30 February for a day in March.
  if (Number.isNaN(minuteStart) || new Date(`${date}T00:00:00Z`).toISOString().slice(0, 10) !== date) return undefined;
  return Math.max(0, minuteStart + Number(second) * 1000 + Math.round(Number(fraction ?? 0) * 1000));
}
