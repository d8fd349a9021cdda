import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { extname } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { stompgateCommand } from "../support/runtime.ts";

const program = fileURLToPath(new URL(`noisy-program${extname(import.meta.url)}`, import.meta.url));

/** Standard output is a real pipe into the shell command `reader`, which has the program's input as descriptor 4. */
function run(t, reader: string) {
  const script = `exec 4<&0; ("$@" <&4; echo "exit $?" >&2) | { ${reader}; }`;
  const child = spawn("sh", ["-c", script, "sh", ...stompgateCommand.slice(0, -1), program]);
  t.after(() => child.stdin.end());
  return child;
}

test("a stalled reader neither blocks the program nor fills its memory, and is told what it missed", async (t) => {
  const child = run(t, "cat <&4 >/dev/null; cat");
  const dropped = Number(/dropped (\d+)/.exec(String((await once(child.stderr, "data"))[0]))[1]);
  assert.ok(dropped > 3000, `dropped ${dropped}`);
  child.stdin.end();
  const entries = (await text(child.stdout))
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.equal(entries.filter(({ message }) => message === "noise").length, 5000 - dropped);
  assert.deepEqual([entries.at(-2).count, entries.at(-1).message], [dropped, "last"]);
});

test("a closed pipe does not crash the program", async (t) => {
  const child = run(t, "true");
  child.stdin.end();
  assert.match(await text(child.stderr), /^(dropped \d+\n)?exit 0\n$/);
});
