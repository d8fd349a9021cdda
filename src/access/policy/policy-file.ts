import { encodeIdentity, isOwn } from "../../broker/channel.ts";
import type { Pattern } from "../../broker/message.ts";
import { originOfDeadLetters } from "../../broker/queues/dead-letters.ts";
import type { Permission } from "../gatekeeper.ts";
import { parseEachRule, parseJson } from "../json.ts";
import { ROLES, type Role, type RoleGrant } from "./roles.ts";

export interface PolicyRule {
  readonly identity: RegExp;
  /** Each of these claims must have a value that matches. */
  readonly claims: readonly (readonly [name: string, value: RegExp])[];
  /** A function of the identity, if the rule's channel has the placeholder for one. */
  readonly channel: RegExp | ((identity: string) => RegExp);
  readonly patterns: readonly Pattern[];
  readonly actions: readonly Permission[];
  readonly manage?: RoleGrant | undefined;
}

const PATTERN_FIELDS = {
  Events: "events",
  EventsStore: "store",
  Queues: "queues",
  Commands: "commands",
  Queries: "queries",
} as const satisfies Record<string, Pattern>;
const ACTION_FIELDS = { Read: "read", Write: "write" } as const satisfies Record<string, Permission>;
const CHANNEL_FIELDS = ["Channel", ...Object.keys(PATTERN_FIELDS), ...Object.keys(ACTION_FIELDS)];
const FIELDS = ["ClientID", "Claims", ...CHANNEL_FIELDS, "Manage", "VHost"];
const NO_CHANNEL = /(?!)/;

/** A rule as it is written. */
export type PolicyRuleInput = Partial<
  Record<"ClientID" | "Channel" | "VHost", string> &
    Record<keyof typeof PATTERN_FIELDS | keyof typeof ACTION_FIELDS, boolean> & {
      Claims: Record<string, string>;
      Manage: Role;
    }
>;

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a policy spells it
const PLACEHOLDER = "${ClientID}";

type RuleFields = ReadonlyMap<string, unknown>;

/** Reads KubeMQ's format: a JSON array of rules, which may be in base64. */
export function parseRules(text: string): PolicyRule[] {
  if (text.trim() === "") throw new Error("it is empty");
  // JSON rules have a bracket, which base64 never has. So text with only base64's characters must be base64.
  const rules = /^[\w+/=\s-]+$/.test(text)
    ? parseJson(new TextDecoder().decode(Buffer.from(text, "base64")), "it is neither JSON nor JSON in base64")
    : parseJson(text, "it is not valid JSON");
  const parsed = parseEachRule(rules, parseRule);
  if (parsed.length === 0) throw new Error("it has no rules, so it would deny everything");
  return parsed;
}

function parseRule(rule: Record<string, unknown>): PolicyRule {
  const fields = new Map<string, unknown>();
  for (const [name, value] of Object.entries(rule)) {
    // KubeMQ reads names in any case, and so do we. KubeMQ also skips unknown names, but we refuse them: skipping
    // would hide a typing mistake, or a "Deny" that the operator relies on.
    const field = FIELDS.find((known) => known.toLowerCase() === name.toLowerCase());
    if (!field) throw new Error(`${JSON.stringify(name)} is not one of ${FIELDS.join(", ")}`);
    if (fields.has(field)) throw new Error(`${field} is given twice`);
    fields.set(field, value);
  }
  const claims = claimsOf(fields.get("Claims"));
  const manage = roleIn(fields);
  const isAboutChannels = !manage || CHANNEL_FIELDS.some((field) => fields.has(field));
  if (isAboutChannels && fields.has("VHost"))
    throw new Error("VHost limits only Manage, so it needs a rule that has Manage and no Channel");
  return {
    manage,
    identity: wholeNameExpression("ClientID", fields.get("ClientID") ?? (claims.length > 0 ? ".*" : undefined)),
    claims,
    channel: isAboutChannels ? channelOf(fields.get("Channel")) : NO_CHANNEL,
    patterns: chosen(fields, PATTERN_FIELDS),
    actions: chosen(fields, ACTION_FIELDS),
  };
}

function roleIn(fields: RuleFields): RoleGrant | undefined {
  if (!fields.has("Manage")) return undefined;
  const role = ROLES.find((each) => each === fields.get("Manage"));
  if (!role) throw new Error(`Manage must be one of ${ROLES.map((each) => `"${each}"`).join(", ")}`);
  const isLimited = fields.has("VHost") && fields.get("VHost") !== ".*";
  return { role, hosts: isLimited ? wholeNameExpression("VHost", fields.get("VHost")) : undefined };
}

function chosen<T>(fields: RuleFields, choices: Readonly<Record<string, T>>): T[] {
  return Object.entries(choices).flatMap(([field, choice]) => {
    const value = fields.get(field) ?? false;
    if (typeof value !== "boolean") throw new Error(`${field} must be true or false, without quotes`);
    return value ? [choice] : [];
  });
}

function claimsOf(given: unknown): PolicyRule["claims"] {
  if (given === undefined) return [];
  const claims = typeof given === "object" && given && !Array.isArray(given) ? Object.entries(given) : [];
  if (claims.length === 0)
    throw new Error('Claims must give each claim\'s name and a value, as in { "roles": "admin" }');
  return claims.map(([name, value]) => [name, wholeNameExpression(`the claim ${JSON.stringify(name)}`, value)]);
}

function channelOf(written: unknown): PolicyRule["channel"] {
  if (typeof written !== "string" || !written.includes(PLACEHOLDER)) return wholeNameExpression("Channel", written);
  if (/[\w[\\/-]\$\{ClientID\}|\$\{ClientID\}[\w\]/-]/.test(written))
    throw new Error(`${PLACEHOLDER} is a whole segment of the dotted channel, as in "users\\\\.${PLACEHOLDER}"`);
  if (/\(\?[a-z]*i/.test(written))
    throw new Error(`(?i) cannot stand beside ${PLACEHOLDER}: it would give Ann what is ann's`);
  const channelFor = (identity: string): RegExp => wholeNameExpression("Channel", written, identity);
  // Compile the expression once now, so that a mistake is reported when the file is read and not at a login.
  channelFor("anyone");
  return channelFor;
}

/**
 * An expression for the identity as one whole segment of a channel. Without the lookbehind and lookahead, a ".*" beside
 * the placeholder would give ann the channels of anna.
 */
function wholeSegment(identity: string): string {
  const segment = encodeIdentity(identity);
  // Names that begin with dlq or _stompgate are everyone's dead letters and the server's own channels. A user with
  // such an identity must not get them, so that identity never matches at the start of a name.
  const mayLead = originOfDeadLetters(`${segment}.`) === undefined && !isOwn(`${segment}.`);
  return `(?:${mayLead ? "(?<![^.])" : "(?<=\\.)"}${segment.replace(/[$()+[\\\]^{|}]/g, "\\$&")}(?![^.]))`;
}

function wholeNameExpression(field: string, written: unknown, identity?: string): RegExp {
  if (typeof written !== "string" || written === "")
    throw new Error(`${field} must be a regular expression in quotes; ".*" matches every name`);
  const { source, flags } = regExpOf(field, written, identity);
  // It was compiled alone first, so that "a)|(b" cannot break out of the anchors.
  return new RegExp(`^(?:${source})$`, flags);
}

/** KubeMQ's expressions are Go's, and RabbitMQ's are Perl's. The "u" flag refuses what JavaScript would misread. */
export function regExpOf(field: string, written: string, identity?: string): RegExp {
  const flags = written.startsWith("(?i)") ? "isu" : "su";
  const source = written
    // Some editors save an accented letter as two characters, and clients send it as one.
    .normalize()
    .replace(/^\(\?i\)/, "")
    .replace(/\\([ -/:-@[-`{-~])/g, (_, mark: string) => `\\x${mark.charCodeAt(0).toString(16)}`)
    .replaceAll("(?P<", "(?<")
    .replaceAll(PLACEHOLDER, () => (identity === undefined ? PLACEHOLDER : wholeSegment(identity)));
  try {
    return new RegExp(source, flags);
  } catch (error) {
    if (identity === undefined && written.includes("${"))
      throw new Error(`${field} ${JSON.stringify(written)}: the one placeholder is ${PLACEHOLDER}, in Channel`);
    const cause = (error as Error).message.split(": ").at(-1)?.toLowerCase();
    throw new Error(
      `${field} ${JSON.stringify(written)} is not a regular expression (${cause}); ".*" matches any text`,
    );
  }
}
