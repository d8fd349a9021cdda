import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { systemClock } from "../../src/broker/clock.ts";
import { type LaunchOptions, launch } from "../../src/server/launch.ts";
import { parseSettings, type SettingsInput } from "../../src/server/settings.ts";
import { runtime } from "./runtime.ts";
import { StompClient } from "./stomp-client.ts";

const cleanUps = new WeakMap<TestContext, (() => unknown)[]>();

/** Runs `action` when the test ends, last registered first. */
export function cleanUp(t: TestContext, action: () => unknown) {
  if (!cleanUps.has(t)) {
    const actions: (() => unknown)[] = [];
    cleanUps.set(t, actions);
    // Runners keep every test's context, so an action left in the list would keep its server in memory.
    t.after(async () => {
      while (actions.length > 0) await actions.pop()?.();
    });
  }
  cleanUps.get(t)?.push(action);
}

export function temporaryFolder(t: TestContext) {
  const folder = mkdtempSync(join(tmpdir(), "stompgate-test-"));
  cleanUp(t, () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A channel name that no other test, or earlier run against the same KubeMQ, has used. */
export function uniqueName() {
  return `t${crypto.randomUUID().slice(0, 13).replace("-", "")}`;
}

/**
 * A server in this process, on this runtime's own sockets: in memory, silent, with only STOMP over TCP open unless
 * `settings` says otherwise. It and its clients are closed when the test ends.
 */
export async function startTestServer(
  t: TestContext,
  settings: SettingsInput = {},
  options: Partial<LaunchOptions> = {},
) {
  const quiet = { host: "127.0.0.1", dataDir: ":memory:", logLevel: "silent" };
  const ports = { port: 0, tlsPort: 0, wsPort: "off", grpcPort: "off", adminPort: "off" };
  const server = await launch(parseSettings({ ...quiet, ...ports, ...settings }), {
    runtime,
    outsideClock: systemClock,
    ...options,
  });
  cleanUp(t, () => server.close());
  const open = async () => {
    const client = await StompClient.open(server.ports.stomp as number);
    cleanUp(t, () => client.destroy());
    return client;
  };
  const connect = async (headers: Record<string, string | number> = {}) => (await open()).handshake(headers);
  return Object.assign(server, { open, connect });
}

/** How many SENDs the sessions have passed on, confirmed or not. */
export function sendsTakenUp(server) {
  return [...server.sessions.open.values()].reduce((sum, each) => sum + each.status().messagesIn, 0);
}

export type TestServer = Awaited<ReturnType<typeof startTestServer>>;
