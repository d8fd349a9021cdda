import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { PROFILE_NAMES, SWITCHES } from "../../src/profiles/settings.ts";
import { OWN } from "../../src/profiles/shared/own.ts";
import { defaultsOf, rowsOf, TABLES } from "../../src/profiles/tables.ts";
import { SETTINGS } from "../../src/server/settings.ts";
import { MEANT } from "../interop/generated/meant/index.ts";
import type { Meant } from "../interop/generated/meant/rule.ts";

const line = (cells: readonly unknown[]) => `| ${cells.join(" | ")} |\n`;

function tableOf(titles: readonly string[], rows: readonly (readonly unknown[])[]) {
  return `${line(titles)}|${titles.map(() => "---").join("|")}|\n${rows.map(line).join("")}`;
}

/** Checks the first table under each of the headings, or with UPDATE_DOCS=1 rewrites it. */
function assertTables(page: string, tables: Record<string, string>) {
  let expected = readFileSync(page, "utf8");
  for (const [heading, table] of Object.entries(tables)) {
    const place = new RegExp(`(\\n#+ ${heading}\\n[^|]*)(\\|.*\\n)+`);
    assert.match(expected, place);
    expected = expected.replace(place, (_, before) => before + table);
  }
  if (process.env.UPDATE_DOCS) writeFileSync(page, expected);
  assert.equal(readFileSync(page, "utf8"), expected);
}

/** Most rows are acted on, so only the others say how they are treated. */
const MARKS = { "acted on": "", harmless: "*Harmless.* ", refused: "**Refused.** " };

function headersTable(rows: ReturnType<typeof rowsOf>, profile?: (typeof PROFILE_NAMES)[number]) {
  // Rows that say the same stand on one line.
  const lines = new Map<string, { on: Set<string>; names: Set<string> }>();
  for (const { on, name, treatment, about, setting } of rows) {
    const needs =
      setting && (!profile || defaultsOf(profile)[setting] === false) ? ` Needs \`${SWITCHES[setting]}\`.` : "";
    const text = MARKS[treatment] + about.replaceAll("](#", "](profiles.md#") + needs;
    const entry = lines.get(text) ?? { on: new Set(), names: new Set() };
    entry.on.add(on);
    entry.names.add(on === "habit" || name.includes(" ") ? name : `\`${name}\``);
    lines.set(text, entry);
  }
  const cells = [...lines].map(([text, { on, names }]) => [[...on].join(", "), [...names].join(", "), text]);
  return tableOf(["On", "Name", "Meaning"], cells);
}

test("the tables of headers and names are the profiles' (UPDATE_DOCS=1 rewrites them)", () => {
  const tables = PROFILE_NAMES.map((profile) => [profile, headersTable(TABLES[profile], profile)]);
  assertTables("docs/headers.md", { "Every profile": headersTable(rowsOf(OWN)), ...Object.fromEntries(tables) });
});

test("the table of defaults is the profiles' (UPDATE_DOCS=1 rewrites it)", () => {
  const rows = SETTINGS.filter(({ key }) => key in defaultsOf("kubemq")).map(({ key, variable }) => [
    `\`${variable}\``,
    ...PROFILE_NAMES.map((profile) =>
      defaultsOf(profile)[key] === undefined ? "Unset" : `\`${defaultsOf(profile)[key]}\``,
    ),
  ]);
  assertTables("docs/profiles.md", {
    Settings: tableOf(["Setting", ...PROFILE_NAMES.map((name) => `\`${name}\``)], rows),
  });
  for (const { key, fallback } of SETTINGS)
    if (key in defaultsOf("kubemq")) assert.equal(defaultsOf("kubemq")[key], fallback, key);
});

test("what still differs is what the comparison allows (UPDATE_DOCS=1 rewrites it)", () => {
  const listed = (entries: Meant[]) =>
    tableOf(
      ["Difference", "Why"],
      entries.map(({ title, because }) => [title, because]),
    );
  const { activemq, artemis, rabbitmq } = MEANT;
  const isIn = (entries: Meant[]) => (entry: Meant) => entries.some(({ title }) => title === entry.title);
  const shared = activemq.filter(isIn(artemis)).filter(isIn(rabbitmq));
  const own = (entries: Meant[]) => listed(entries.filter((entry) => !isIn(shared)(entry)));
  assertTables("docs/migration.md", {
    "From all three": listed(shared),
    "From ActiveMQ Classic": own(activemq),
    "From Artemis": own(artemis),
    "From RabbitMQ": own(rabbitmq),
  });
});
