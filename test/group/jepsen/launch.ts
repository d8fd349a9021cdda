import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import type { TestContext } from "node:test";
import { POSTGRES_BIN } from "../../support/postgres.ts";
import { runStompgate } from "../../support/process.ts";
import { temporaryFolder } from "../../support/server.ts";
import { skipWithout } from "../../support/tools.ts";

/** With a namespace for process ids too, nothing that the run has started can outlast it. */
const ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];

export const lacksNamespaces = skipWithout(
  Boolean(POSTGRES_BIN) &&
    existsSync("/usr/sbin/haproxy") &&
    spawnSync(ISOLATED[0], [...ISOLATED.slice(1), "ip", "link"]).status === 0,
  "needs PostgreSQL, HAProxy, iproute2 and the right to make namespaces",
);

export async function runFaults(t: TestContext, failovers: number, leaseSeconds: number, isPlanted = false) {
  const folder = temporaryFolder(t);
  // PostgreSQL's account must be able to reach its own folder in there.
  spawnSync("chmod", ["755", folder]);
  const env = {
    FAILOVERS: String(failovers),
    LEASE_SECONDS: String(leaseSeconds),
    PLANTED: String(isPlanted),
    TMPDIR: folder,
  };
  const run = runStompgate(t, ["test", "./test/group/jepsen/run.ts"], {
    command: [...ISOLATED, process.execPath],
    env,
  });
  if (failovers > 50) run.child.stdout.on("data", (text) => process.stdout.write(text));
  const code = await run.exited;
  // Its runner's own count of tests must not be taken for ours.
  return { code, report: (run.output.stdout + run.output.stderr).replaceAll(/^/gm, "> ") };
}
