import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

/** What loads with these files, before any of their functions has run. */
function importsOf(...entries: string[]) {
  const files = new Set(entries);
  const libraries = new Set<string>();
  for (const file of files) {
    for (const [, path] of readFileSync(file, "utf8").matchAll(/^import (?!type )[^;]*"([^"]+)";/gm)) {
      if (path.startsWith(".")) files.add(join(dirname(file), path));
      else if (!path.startsWith("node:")) libraries.add(path);
    }
  }
  return { files: [...files], libraries: [...libraries] };
}

test("of the libraries, only zod loads before its first use", () => {
  const { libraries } = importsOf("src/server/launch.ts", "src/cli/host/serve.ts", "src/library/start.ts");
  assert.deepEqual(libraries, ["zod"]);
});

test("the command line loads only commander until it knows which command runs", () => {
  const { files, libraries } = importsOf("src/cli/main.ts");
  assert.deepEqual(libraries, ["commander"]);
  assert.deepEqual(new Set(files.map((file) => join(file, ".."))), new Set([join("src/cli")]));
});
