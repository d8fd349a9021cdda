import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

test("of the libraries, only zod loads before its first use", () => {
  const files = new Set(["src/server/launch.ts", "src/cli/host/serve.ts", "src/library/start.ts"]);
  const libraries = new Set<string>();
  for (const file of files) {
    for (const [, path] of readFileSync(file, "utf8").matchAll(/^import (?!type )[^;]*"([^"]+)";/gm)) {
      if (path.startsWith(".")) files.add(join(dirname(file), path));
      else if (!path.startsWith("node:")) libraries.add(path);
    }
  }
  assert.deepEqual([...libraries], ["zod"]);
});
