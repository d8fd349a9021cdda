// Reads each entry of RabbitMQ's export, and collects all that is wrong with the file and all that has no effect here.

import { parseJson } from "../../access/json.ts";
import { EVERYTHING } from "../../broker/capabilities.ts";
import type { LogWriter } from "../../broker/log.ts";
import { GATEWAY_CAPABILITIES } from "../../kubemq/client/capabilities.ts";
import type { Settings } from "../settings.ts";
import { Installation } from "./installation.ts";
import type { Definitions } from "./read.ts";
import { checked, PARTS, type Part } from "./shapes.ts";

const MAX_PROBLEMS = 1000;
const PROBLEMS_IN_MESSAGE = 10;

export function parseDefinitions(text: string, settings: Settings, log: Pick<LogWriter, "warn">): Definitions {
  if (text.trim() === "") throw new Error("it is empty; make it with rabbitmqctl export_definitions");
  const file = parseJson(text, "it is not valid JSON") as Record<string, unknown>;
  const keys = typeof file === "object" && file && !Array.isArray(file) ? Object.keys(file) : [""];
  if (keys.length > 0 && !keys.some((key) => Object.hasOwn(PARTS, key) || key.startsWith("rabbit")))
    throw new Error("it is not RabbitMQ's definitions; make it with rabbitmqctl export_definitions");

  const problems = keys
    .filter((key) => !Object.hasOwn(PARTS, key) && (file[key] as unknown[] | null)?.length && Array.isArray(file[key]))
    .map((key) => `${JSON.stringify(key)} is not one of ${Object.keys(PARTS).join(", ")}`);
  /** For each thing that has no effect, where it is first met and how often. */
  const notes = new Map<string, { readonly where: string; count: number }>();
  let label = (): string => "";
  const note = (what: string): void => {
    const known = notes.get(what) ?? { where: label(), count: 0 };
    known.count++;
    if (notes.size < MAX_PROBLEMS) notes.set(what, known);
  };
  const capabilities = settings.kubemqAddress ? GATEWAY_CAPABILITIES : EVERYTHING;
  const installation = new Installation(settings, capabilities, "rabbit_version" in file, note);

  for (const part of Object.keys(PARTS) as Part[]) {
    const entries = file[part] ?? [];
    if (!Array.isArray(entries)) problems.push(`${part} must be a list, in [ and ]`);
    for (const [index, entry] of Array.isArray(entries) ? entries.entries() : []) {
      if (problems.length >= MAX_PROBLEMS) break;
      label = () => labelOf(part, index, entry ?? {});
      try {
        installation[part](checked<unknown>(PARTS[part], entry) as never);
      } catch (error) {
        problems.push(`${label()}: ${(error as Error).message}`);
      }
    }
  }

  for (const [what, { where, count }] of notes)
    log.warn(`In the definitions, ${what} has no effect here: ${where}${count > 1 ? `, and ${count - 1} more` : ""}`);
  if (problems.length === 0) return installation.finish();
  const more = problems.length > PROBLEMS_IN_MESSAGE ? "; stompgate check lists the rest" : "";
  throw new AggregateError(problems, problems.slice(0, PROBLEMS_IN_MESSAGE).join("; ") + more);
}

/** Names an entry as its reader would look for it, such as `queue "jobs" in "shop"`. */
function labelOf(
  part: Part,
  index: number,
  { name, user, source, destination, vhost }: Record<string, unknown>,
): string {
  const quoted = (text: unknown): string | false => typeof text === "string" && JSON.stringify(text.slice(0, 255));
  const kind = part.replace(/ies$/, "y").replace(/s$/, "").replace("_", " ");
  const ends = quoted(source) && `from ${quoted(source)} to ${quoted(destination) || "nothing"}`;
  const which = quoted(name) || ends || (quoted(user) && `of ${quoted(user)}`) || index + 1;
  return `${kind} ${which}${quoted(vhost) ? ` in ${quoted(vhost)}` : ""}`;
}
