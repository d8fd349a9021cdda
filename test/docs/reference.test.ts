import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { REFUSALS } from "../../src/profiles/refusals.ts";
import { parseSettings, readSettings, SETTINGS } from "../../src/server/settings.ts";

const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  "SECURITY.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page: string) => readFileSync(page, "utf8");

test("the table of settings is the code's (UPDATE_DOCS=1 rewrites it)", () => {
  const rows = SETTINGS.map(({ variable, flag, fallback, about }) => {
    const shown = String(fallback ?? "");
    return `| \`${variable}\` | \`--${flag}\` | ${shown && `\`${shown}\``} | ${about} |\n`;
  });
  const expected = read("docs/settings.md").replace(/(\|---\|\n).*/s, (_, rule) => rule + rows.join(""));
  if (process.env.UPDATE_DOCS) writeFileSync("docs/settings.md", expected);
  assert.equal(read("docs/settings.md"), expected);
});

test("a flag wins over its variable, an empty variable is unset, and a secret is never echoed", () => {
  const settings = readSettings(
    { CONNECTORS_STOMP_PORT: "1", STOMPGATE_WS_PORT: "off", STOMPGATE_DATA_DIR: "" },
    { port: "2" },
  );
  assert.deepEqual([settings.port, settings.wsPort, settings.dataDir], [2, "off", "./stompgate-data"]);
  assert.throws(() => parseSettings({ kubemqAddress: "grpc://me:hunter2@host" }), /KUBEMQ_ADDRESS(?!.*hunter2)/);
  assert.throws(() => parseSettings({ prot: 1 }), /unknown setting: prot/);
});

test("the table of errors is the code's", () => {
  const listed = [
    ...read("docs/wire.md")
      .split("## Errors")[1]
      .matchAll(/^\| `(.+?)` \|/gm),
  ].map(([, message]) => message);
  assert.deepEqual(listed, ["message", ...REFUSALS]);
});

test("every setting and link in the docs exists", () => {
  for (const page of PAGES) {
    for (const [name] of read(page).matchAll(/\b(STOMPGATE|CONNECTORS_STOMP)_[A-Z_]*[A-Z]\b/g)) {
      assert.ok(
        SETTINGS.some(({ variable }) => variable === name) ||
          /^STOMPGATE_(SHOVEL_(FROM|TO)|ADMIN_(LOGIN|PASSWORD))$/.test(name),
        `${page}: ${name}`,
      );
    }
    for (const [, target, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const file = target ? join(dirname(page), target) : page;
      assert.ok(existsSync(file), `${page}: ${target}`);
      if (!anchor) continue;
      const anchors = [...read(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
      assert.ok(anchors.includes(anchor), `${page}: ${target}#${anchor}`);
    }
  }
});
