// Draws from the profiles' tables, and makes their examples safe to play beside other scripts.

import { type PlacedRow as Row, TABLES } from "../../../src/profiles/tables.ts";
import type { Random } from "../../faults/support.ts";
import { brokerOf, type Profile } from "./brokers.ts";
import { hasWildcard, isShared, nameIn } from "./destinations.ts";
import { LATER, PRIVATE_WORD, SHORT, SOON } from "./script.ts";

/** These mean the same under every profile, and nothing to the brokers. */
const OUR_HEADER = /^(stompgate|kubemq)-/;
const OUR_PREFIX = /^\/(queues|events|topic-store|store|events-store|commands?|query|queries|reply)\//;
/** The player writes these itself. */
const FRAMING = ["destination", "id", "receipt", "transaction", "content-length", "accept-version"];

const DURATION = /ttl|expiration|x-expires|delay|period/i;
const MOMENT = /^(expires|AMQ_SCHEDULED_TIME)$/;
/** A duration below this could end at any step. */
const LONGEST_SCRIPT_MS = 60_000;

export function weighted<T>(random: Random, choices: readonly (readonly [T, number])[]): T {
  let left = (random.below(1e6) / 1e6) * choices.reduce((sum, [, weight]) => sum + weight, 0);
  for (const [choice, weight] of choices) {
    left -= weight;
    if (left < 0) return choice;
  }
  return choices[0][0];
}

function playable(row: Row, example: string): string {
  if (row.on === "destination") {
    const name = nameIn(example);
    // A wildcard with no private word would take every other script's messages.
    return hasWildcard(name) && !PRIVATE_WORD.test(name) ? `${example.slice(0, -name.length)}orders.${name}` : example;
  }
  if (/client-?id$/i.test(row.name) && example && !PRIVATE_WORD.test(example)) return `${example}-mail`;
  return DURATION.test(row.name) && Number(example) > 0 && Number(example) < LONGEST_SCRIPT_MS ? SHORT : example;
}

function drawable(row: Row): Row[] {
  if (row.on !== "destination" && (OUR_HEADER.test(row.name) || FRAMING.includes(row.name))) return [];
  const examples = row.examples.filter((each) => !OUR_PREFIX.test(each)).map((each) => playable(row, each));
  if (MOMENT.test(row.name)) examples.push(SOON, SOON, LATER);
  return examples.length > 0 ? [{ ...row, examples }] : [];
}

export const ROWS = Object.fromEntries(Object.entries(TABLES).map(([name, table]) => [name, table.flatMap(drawable)]));

const WEIGHTS = { "acted on": 1, harmless: 0.4, refused: 0.1 };

/** Three times in four, a row of the broker's own table. */
export function drawRow(random: Random, profile: Profile, wanted: (row: Row) => boolean): Row {
  const others = Object.keys(ROWS).filter((name) => name !== profile);
  const tables = random.chance(0.75) ? [profile] : others;
  const rows = tables.flatMap((name) => ROWS[name]).filter(wanted);
  return weighted(
    random,
    rows.map((row) => [row, WEIGHTS[row.treatment]]),
  );
}

export function drawDestination(random: Random, profile: Profile): string {
  for (;;) {
    const destination = random.pick(drawRow(random, profile, ({ on }) => on === "destination").examples);
    // Every script ends by reading the dead-letter queues. Scripts with other shared names take turns, so they are few.
    if (brokerOf(profile).deadLetterQueues.some((queue) => nameIn(queue) === nameIn(destination))) continue;
    if (!isShared(destination) || random.chance(0.25)) return destination;
  }
}

export function refusedRows(profile: Profile) {
  return ROWS[profile].filter(({ treatment }) => treatment === "refused");
}
