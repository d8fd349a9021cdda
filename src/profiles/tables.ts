import { ACTIVEMQ } from "./activemq/index.ts";
import { ARTEMIS } from "./artemis/index.ts";
import { KUBEMQ, KUBEMQ_DEFAULTS } from "./kubemq/index.ts";
import { RABBITMQ } from "./rabbitmq/index.ts";
import { PROFILE_NAMES, type ProfileName, type ProfileSettings } from "./settings.ts";
import { OWN } from "./shared/own.ts";
import { type Definition, type Row, SECTIONS, type Section, type Table } from "./table.ts";

export const DEFINITIONS: Readonly<Record<ProfileName, Definition>> = {
  kubemq: KUBEMQ,
  activemq: ACTIVEMQ,
  artemis: ARTEMIS,
  rabbitmq: RABBITMQ,
};

export function defaultsOf(profile: ProfileName): ProfileSettings {
  return { ...KUBEMQ_DEFAULTS, ...DEFINITIONS[profile].defaults };
}

/** The rows that are in force: the profile's, then those of all profiles, so that our own headers have the last word. */
export function tableOf(profile: ProfileName, settings = defaultsOf(profile)): Table {
  const table = DEFINITIONS[profile].table(settings);
  const rowsOn = (section: Section): readonly Row[] => {
    const rows: readonly Row[] = table[section] ?? [];
    const common = (OWN[section] ?? []).filter(({ name }) => !rows.some((row) => row.name === name));
    return [...rows, ...common].filter(({ setting }) => !setting || settings[setting] !== false);
  };
  return Object.fromEntries(SECTIONS.map((section) => [section, rowsOn(section)])) as unknown as Table;
}

export type PlacedRow = Row & { readonly on: Section };

export function rowsOf(table: Partial<Table>): PlacedRow[] {
  return SECTIONS.flatMap((on) => (table[on] ?? []).map((row) => ({ ...row, on })));
}

/** Each profile's own rows, whether or not they are on by default. */
export const TABLES = Object.fromEntries(
  PROFILE_NAMES.map((name) => [name, rowsOf(DEFINITIONS[name].table(defaultsOf(name)))]),
) as Readonly<Record<ProfileName, PlacedRow[]>>;
