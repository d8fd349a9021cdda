import type { Pattern } from "../broker/message.ts";
import type { Action } from "./gatekeeper.ts";
import { parseEachRule, parseJson } from "./json.ts";

export interface Rule {
  readonly identity: RegExp;
  readonly channel: RegExp;
  readonly patterns: readonly Pattern[];
  readonly actions: readonly Action[];
}

const PATTERN_FIELDS = {
  Events: "events",
  EventsStore: "store",
  Queues: "queues",
  Commands: "commands",
  Queries: "queries",
} as const satisfies Record<string, Pattern>;
const ACTION_FIELDS = { Read: "read", Write: "write" } as const satisfies Record<string, Action>;
const FIELDS = ["ClientID", "Channel", ...Object.keys(PATTERN_FIELDS), ...Object.keys(ACTION_FIELDS)];

type Fields = ReadonlyMap<string, unknown>;

/** Reads KubeMQ's format: a JSON array of rules, which may be in base64. */
export function parseRules(text: string): Rule[] {
  if (text.trim() === "") throw new Error("it is empty");
  // An array's bracket is not a base64 character.
  const rules = /^[\w+/=\s-]+$/.test(text)
    ? parseJson(new TextDecoder().decode(Buffer.from(text, "base64")), "it is neither JSON nor JSON in base64")
    : parseJson(text, "it is not valid JSON");
  const parsed = parseEachRule(rules, parseRule);
  if (parsed.length === 0) throw new Error("it has no rules, so it would deny everything");
  return parsed;
}

function parseRule(rule: Record<string, unknown>): Rule {
  const fields = new Map<string, unknown>();
  for (const [name, value] of Object.entries(rule)) {
    // KubeMQ reads names in any case. It skips unknown ones, which would hide a typing mistake or a "Deny".
    const field = FIELDS.find((known) => known.toLowerCase() === name.toLowerCase());
    if (!field) throw new Error(`${JSON.stringify(name)} is not one of ${FIELDS.join(", ")}`);
    if (fields.has(field)) throw new Error(`${field} is given twice`);
    fields.set(field, value);
  }
  return {
    identity: wholeNameExpression(fields, "ClientID"),
    channel: wholeNameExpression(fields, "Channel"),
    patterns: chosen(fields, PATTERN_FIELDS),
    actions: chosen(fields, ACTION_FIELDS),
  };
}

function chosen<T>(fields: Fields, choices: Readonly<Record<string, T>>): T[] {
  return Object.entries(choices).flatMap(([field, choice]) => {
    const value = fields.get(field) ?? false;
    if (typeof value !== "boolean") throw new Error(`${field} must be true or false, without quotes`);
    return value ? [choice] : [];
  });
}

function wholeNameExpression(fields: Fields, field: string): RegExp {
  const written = fields.get(field);
  if (typeof written !== "string" || written === "")
    throw new Error(`${field} must be a regular expression in quotes; ".*" matches every name`);
  // KubeMQ's expressions are Go's. The "u" flag refuses the Go syntax that JavaScript would otherwise misread.
  const flags = written.startsWith("(?i)") ? "isu" : "su";
  const source = written
    // Some editors save an accented letter as two characters, and clients send it as one.
    .normalize()
    .replace(/^\(\?i\)/, "")
    .replace(/\\([ -/:-@[-`{-~])/g, (_, mark: string) => `\\x${mark.charCodeAt(0).toString(16)}`)
    .replaceAll("(?P<", "(?<");
  try {
    // Compiled alone first, so that "a)|(b" cannot break out of the anchors.
    return new RegExp(`^(?:${new RegExp(source, flags).source})$`, flags);
  } catch (error) {
    const cause = (error as Error).message.split(": ").at(-1)?.toLowerCase();
    throw new Error(
      `${field} ${JSON.stringify(written)} is not a regular expression (${cause}); ".*" matches any text`,
    );
  }
}
