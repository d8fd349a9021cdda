import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { skipWithout } from "../../support/tools.ts";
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
const hasGo = spawnSync("go", ["version"]).status === 0;
const NO_GO = "Go is not installed";

/** The time is for the first install. */
const needing = (present: boolean, lack: string) => ({
  skip: skipWithout(present, lack),
  timeout: 300_000,
});

// package-lock.json pins kubemq-js, which `npm test` uses too.
test("kubemq-js uses all five patterns with a STOMP client", async (t) => {
  assert.deepEqual(await driveRelay(t, ["node", `${FOLDER}/relay.mjs`], { sendsTags: false }), SEEN);
});

test("KubeMQ's Python SDK uses all five patterns with a STOMP client", needing(hasPython, NO_PYTHON), async (t) => {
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

test("kubemq-go uses all five patterns with a STOMP client", needing(hasGo, NO_GO), async (t) => {
  assert.ok(hasGo, NO_GO);
  const relay = resolve(".build/sdks/go-relay");
  await run("go", ["build", "-buildvcs=false", "-o", relay], { cwd: `${FOLDER}/go` });
  assert.deepEqual(await driveRelay(t, [relay]), { ...SEEN, waiting: 3, streamDeliveries: 2 });
});
