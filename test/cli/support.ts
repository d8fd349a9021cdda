import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { runStompgate } from "../support/process.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";

/** util-linux's `script` gives a command a terminal. */
export const NO_TERMINAL = !/util-linux/.test(String(spawnSync("script", ["--version"]).stdout)) && "needs script";

/** Ways to run `stompgate` in a folder of its own. */
export function shell(t: TestContext, env: Record<string, string> = {}) {
  const cwd = temporaryFolder(t);
  const start = (...args: string[]) => runStompgate(t, args, { env, cwd });
  const run = async (args: string[], input: string | Uint8Array = "") => {
    const { child, exited, output } = start(...args);
    child.stdin.on("error", () => {}).end(input);
    return { code: await exited, ...output };
  };
  /** Gives what it printed. */
  const succeeds = async (...args: string[]) => {
    const { code, stdout, stderr } = await run(args);
    assert.equal(code, 0, stderr);
    return stdout;
  };
  const json = async (...args: string[]) => JSON.parse(await succeeds(...args, "--json"));
  const fails = async (cause: RegExp, ...args: string[]) => {
    const { code, stdout, stderr } = await run(args);
    assert.match(stderr, cause);
    assert.match(stderr, /^stompgate: [^\n]+\n$/);
    assert.equal(code, 1);
    return stdout;
  };
  const atTerminal = (...args: string[]) => {
    const line = [...stompgateCommand, ...args].map((word) => `'${word}'`).join(" ");
    return runStompgate(t, ["-qec", line, "/dev/null"], { env, cwd, command: ["script"] });
  };
  return { cwd, start, run, succeeds, json, fails, atTerminal };
}

/** A server, and a shell whose commands find it. */
export async function commandLine(t: TestContext, settings: SettingsInput = {}) {
  const server = await startTestServer(t, { adminPort: 0, ...settings });
  const env = { KUBEMQ_STOMP_URL: server.urls.stomp as string, STOMPGATE_ADMIN_PORT: String(server.ports.admin) };
  return { server, ...shell(t, env) };
}

/** Stands in for a proxy, or for a server that misbehaves. Gives its URL. */
export async function startHttp(t: TestContext, handle: http.RequestListener) {
  const server = http.createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A table's rows, by its headings. */
export function rowsOf(table: string): Record<string, string>[] {
  const [headings, ...rows] = table
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ {2,}/));
  return rows.map((cells) => Object.fromEntries(headings.map((heading, index) => [heading, cells[index]])));
}
