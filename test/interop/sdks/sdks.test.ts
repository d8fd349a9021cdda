import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { driveRelay } from "./relay.ts";

const FOLDER = "test/interop/sdks";
const VENV = ".build/sdks/python";
const SEEN = {
  executed: true,
  answers: ["hello", "hello"],
  peeked: ["a", "b"],
  pulled: ["a", "b"],
  purged: 1,
  version: "stompgate",
};

const run = promisify(execFile);
const hasPython =
  spawnSync("python3", ["-c", "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"]).status === 0;
const NO_PYTHON = "python3 3.11 or later, with venv, is not installed";

// package-lock.json pins kubemq-js, which `npm test` uses too.
test("kubemq-js uses all five patterns with a STOMP client", async (t) => {
  assert.deepEqual(await driveRelay(t, ["node", `${FOLDER}/relay.mjs`], { sendsTags: false }), SEEN);
});

const skip = !hasPython && process.env.CI !== "true" && NO_PYTHON;
test("KubeMQ's Python SDK uses all five patterns with a STOMP client", { skip, timeout: 300_000 }, async (t) => {
  assert.ok(hasPython, NO_PYTHON);
  await run("python3", ["-m", "venv", VENV]);
  await run(`${VENV}/bin/pip`, [
    "install",
    "--quiet",
    "--disable-pip-version-check",
    "-r",
    `${FOLDER}/requirements.txt`,
  ]);
  const seen = await driveRelay(t, [`${VENV}/bin/python`, `${FOLDER}/relay.py`]);
  assert.deepEqual(seen, { ...SEEN, listed: [["own", 3]], deleted: true, asyncDeliveries: 2 });
});
