// What one server says of each header and name that it does not act on: in the compatibility report, and in an ERROR.

import type { Refusal } from "./refusals.ts";
import { PROFILE_NAMES, type ProfileName, type ProfileSettings, SWITCHES, type Switch } from "./settings.ts";
import { OWN } from "./shared/own.ts";
import { type Row, SECTIONS, type Section, type Table } from "./table.ts";
import { rowsOf, TABLES, tableOf } from "./tables.ts";

/** An entry of the compatibility report. */
export interface Feature {
  readonly kind: "header" | "destination" | "habit";
  readonly name: string;
  readonly outcome: "ignored" | "refused" | "defaulted";
  readonly advice: string;
  readonly setting?: string | undefined;
  readonly profiles: readonly string[];
  readonly isUnknown?: boolean;
}

/** A row of any profile's table, as one server treats it. */
export interface Listing<R extends Row = Row> extends Feature {
  readonly row: R;
  /** False if the server has the row, and reports it only where it has no effect. */
  readonly isOff: boolean;
  readonly refusal: Refusal | undefined;
}

export type Listings = { readonly [S in Section]: ReadonlyMap<string, Listing<Table[S][number]>> };

/** Tables that a server could have, each with the words that say how to get it. */
type Candidates = readonly (readonly [string, Table])[];

export function listingsFor(profile: ProfileName, settings: ProfileSettings, inForce: Table): Listings {
  const standIns = PROFILE_NAMES.filter((name) => name !== profile && name !== "kubemq");
  const others = standIns.map((name) => [name, tableOf(name)] as const);
  const switched = (Object.keys(SWITCHES) as Switch[]).map(
    (name) => [`${SWITCHES[name]}=true`, tableOf(profile, { ...settings, [name]: true })] as const,
  );
  const everyRow = [...standIns.flatMap((name) => TABLES[name]), ...TABLES.kubemq, ...TABLES[profile], ...rowsOf(OWN)];

  const listingOf = (on: Section, first: Row): Listing => {
    const { name } = first;
    const rowIn = (table: Table): Row | undefined => table[on].find((row) => row.name === name);
    const those = (tables: Candidates, treatment: Row["treatment"]): Candidates =>
      tables.filter(([, table]) => rowIn(table)?.treatment === treatment);
    const own = rowIn(inForce);
    const acting = those(others, "acted on");
    const having = acting.length > 0 ? acting : those(others, "harmless");
    const switching = own?.treatment === "acted on" ? undefined : those(switched, "acted on")[0];
    const [, serving] = switching ?? having[0] ?? [];
    const row = own ?? (serving && rowIn(serving)) ?? first;
    const [setting, profiles] = [switching?.[0], having.map(([other]) => other)];
    const remedy = [setting, profiles.length > 0 && `STOMPGATE_PROFILE=${profiles.join(" or ")}`].filter(Boolean);
    const ownRefusal = on === "destination" ? "invalid destination" : "not supported";
    const refusal = own ? (own.treatment === "refused" ? ownRefusal : undefined) : row.elsewhere?.refusal;
    const about = withoutLinks(own ? own.about : (row.elsewhere?.instead ?? row.about));
    const needs = refusal ? "To allow it, the server needs" : own ? "See also" : "For that, the server needs";
    return {
      kind: row.isHabit ? "habit" : on === "destination" ? on : "header",
      name,
      outcome: refusal ? "refused" : row.isHabit ? "defaulted" : "ignored",
      advice: remedy.length > 0 ? `${about} ${needs} ${remedy.join(", or ")}.` : about,
      setting,
      profiles,
      row,
      // A refused row that reads its header decides for itself when to refuse.
      isOff: !own || (refusal !== undefined && !("read" in own)),
      refusal,
    };
  };

  const listingsOn = (section: Section): Map<string, Listing> => {
    const listings = new Map<string, Listing>();
    for (const row of everyRow)
      if (row.on === section && !listings.has(row.name)) listings.set(row.name, listingOf(section, row));
    return listings;
  };
  return Object.fromEntries(SECTIONS.map((section) => [section, listingsOn(section)])) as unknown as Listings;
}

function withoutLinks(markdown: string): string {
  return markdown.replace(/\[([^\]]*)\]\([^)]*\)/g, "$1").replaceAll("`", "");
}

export function unknownHeader(name: string): Feature {
  const advice = "No profile acts on it. On a SEND it reaches consumers as an ordinary header.";
  return { kind: "header", name, outcome: "ignored", advice, profiles: [], isUnknown: true };
}

export const WRITERS_ARGUMENTS: Feature = {
  kind: "header",
  name: "queue arguments from a client that may not read",
  outcome: "ignored",
  advice: "They can discard messages. Have a consumer give them, or give the queue a rule in STOMPGATE_QUEUES_FILE.",
  profiles: [],
};
