// Every library takes the tour on both back ends, and the outcome is the table in docs/clients.md.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, type TestContext, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { Client } from "@stomp/stompjs";
import { cleanUp } from "../../support/server.ts";
import { StompClient } from "../../support/stomp-client.ts";
import { BACK_ENDS, type BackEnd, startBackEnd } from "./back-ends.ts";
import { build, LIBRARIES, type Library, missingFor, RELAY } from "./libraries.ts";
import { STEPS, type Step, startRelay, startResponderExample, stepsOf, type Tour, takeTour } from "./tour.ts";

const PAGE = "docs/clients.md";
const UPDATING = process.env.UPDATE_DOCS === "1";
const OUT_OF_DATE = `the table in ${PAGE} is out of date; UPDATE_DOCS=1 rewrites it`;
/** Whichever test comes first waits for every build. */
const timeout = 1_200_000;

const missing = new Map(LIBRARIES.map((library) => [library, missingFor(library)]));
const present = LIBRARIES.filter((library) => !missing.get(library));
const skipped = (library: Library) => !present.includes(library) && (library.optional || process.env.CI !== "true");

// The servers and programs outlive any one test.
const endings: (() => unknown)[] = [];
const wholeFile = { after: (ending: () => unknown) => endings.push(ending) } as unknown as TestContext;
after(() => Promise.all(endings.map((ending) => ending())));

/** All tours run at once, because most of a tour is its idle spell. One that cannot start fails only its own test. */
async function startAll() {
  const builds = new Map(present.map((library) => [library, build(library)]));
  await Promise.allSettled(builds.values());
  const backEnds = BACK_ENDS.map(async (name) => {
    const backEnd = await startBackEnd(wholeFile, name);
    await startResponderExample(wholeFile, backEnd);
    return backEnd;
  });
  const tourOn = async (library: Library, backEnd: Promise<BackEnd>) => {
    await builds.get(library);
    return takeTour(wholeFile, library, await backEnd);
  };
  const tours = new Map(present.map((library) => [library, backEnds.map((backEnd) => tourOn(library, backEnd))]));
  await Promise.allSettled([...backEnds, ...[...tours.values()].flat()]);
  return { backEnds, tours };
}

let started: ReturnType<typeof startAll> | undefined;

async function resultsFor(library: Library) {
  assert.ok(
    present.includes(library),
    `\`${missing.get(library)}\` failed; .ci/install-clients installs what is needed`,
  );
  started ??= startAll();
  const { backEnds, tours } = await started;
  return { backEnds, tours: tours.get(library) as Promise<Tour>[] };
}

function testWith(library: Library, title: string, body: (t: TestContext) => Promise<void>) {
  const skip = Boolean(skipped(library));
  test(skip ? `${title} (needs \`${missing.get(library)}\` to work)` : title, { skip, timeout }, body);
}

for (const [index, backEnd] of BACK_ENDS.entries()) {
  for (const library of LIBRARIES) {
    testWith(library, `the tour with ${library.name} (${library.language}), on the ${backEnd} back end`, async () => {
      const { log, version, ...tour } = await (await resultsFor(library)).tours[index];
      const expected = {
        printed: stepsOf(library),
        heartBeats: library.noHeartBeats ? "none" : "both ways",
        // The relay has a system connection besides its client's. Any more is a reconnection.
        connections: library === RELAY ? 2 : 1,
        errors: [],
        exitCode: 0,
      };
      if (!isDeepStrictEqual(tour, expected)) console.error(log);
      assert.deepEqual(tour, expected);
    });
  }

  testWith(RELAY, `a Spring controller publishes through the relay on the ${backEnd} back end`, async (t) => {
    const { ports } = await (await resultsFor(RELAY)).backEnds[index];
    const listener = await StompClient.connect(ports.stomp);
    cleanUp(t, () => listener.destroy());
    await listener.subscribe("/topic/shouts");
    const browser = new Client({ brokerURL: (await startRelay(t, RELAY, ports.stomp)).url });
    browser.onConnect = () => browser.publish({ destination: "/app/shout", body: "hello" });
    browser.activate();
    cleanUp(t, () => browser.deactivate({ force: true }));
    assert.equal((await listener.message()).text, "HELLO");
  });
}

const row = (cells: string[]) => `| ${cells.join(" | ")} |`;

const HEADS = ["Language", "Library", "STOMP", ...Object.keys(STEPS), "Heart-beats"];
const listed = LIBRARIES.filter(({ optional }) => !optional);
const labelOf = ({ language, name }: Library) => [language, name];
const rowIn = (rows: string[], library: Library) => rows.find((line) => line.startsWith(row(labelOf(library))));

function readTable() {
  const page = readFileSync(PAGE, "utf8");
  const table = /^\| Language \|.*(\r?\n\|.*)*/m.exec(page)?.[0];
  assert.ok(table, `${PAGE} has no table that begins with "| Language |"`);
  const rewrite = (rows: string[]) => writeFileSync(PAGE, page.split(table).join(rows.join("\n")));
  return { rows: table.split(/\r?\n/), rewrite };
}

test(`the table in ${PAGE} has a column for each step and a row for each library`, () => {
  const top = [row(HEADS), row(HEADS.map(() => "---"))];
  if (UPDATING) {
    const { rows, rewrite } = readTable();
    rewrite([...top, ...listed.map((library) => rowIn(rows, library) ?? row([...labelOf(library), "not run"]))]);
  }
  const { rows } = readTable();
  const labels = rows.slice(2).map((line) => line.slice(2).split(" | ", 2));
  assert.deepEqual([rows.slice(0, 2), labels], [top, listed.map(labelOf)], OUT_OF_DATE);
});

for (const library of listed) {
  testWith(library, `the row of ${library.name} in ${PAGE} is what this run saw`, async () => {
    const tours = await Promise.all((await resultsFor(library)).tours);
    const seen = (fact: "version" | "heartBeats") => [...new Set(tours.map((tour) => tour[fact]))].join(", ");
    const marks = (Object.keys(STEPS) as Step[]).map((step) =>
      stepsOf(library)[step].length === 0
        ? "cannot"
        : tours.map(({ printed }) => (isDeepStrictEqual(printed[step], STEPS[step]) ? "✅" : "❌")).join(""),
    );
    const produced = row([...labelOf(library), seen("version"), ...marks, seen("heartBeats")]);
    const { rows, rewrite } = readTable();
    const committed = rowIn(rows, library);
    if (UPDATING) rewrite(rows.map((line) => (line === committed ? produced : line)));
    else assert.equal(committed, produced, OUT_OF_DATE);
  });
}
