import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

const SOURCES = ["src", "runtime"]
  .flatMap((top) => readdirSync(top, { recursive: true }).map((file) => `${top}/${file}`.replaceAll("\\", "/")))
  .filter((file) => /(?<!\.generated)\.tsx?$/.test(file));

test("no two types have one name", () => {
  const homes = new Map<string, string>();
  for (const file of SOURCES) {
    for (const [, name] of readFileSync(file, "utf8").matchAll(
      /^(?:export |abstract )*(?:class|interface|type) (\w+)/gm,
    )) {
      assert.ok(!homes.has(name), `${name} is in both ${homes.get(name)} and ${file}`);
      homes.set(name, file);
    }
  }
  assert.equal(homes.get("Broker"), "src/broker/broker.ts");
});

test("every file that the architecture names exists", () => {
  const named = [...readFileSync("docs/architecture.md", "utf8").matchAll(/`([\w/-]+\.ts)`/g)].map(([, path]) => path);
  assert.ok(named.includes("src/server/launch.ts"));
  assert.deepEqual(
    named.filter((path) => !SOURCES.some((file) => `/${file}`.endsWith(`/${path}`))),
    [],
  );
});
