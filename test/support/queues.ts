import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { FakeClock } from "./fake-clock.ts";
import { startTestServer, temporaryFolder } from "./server.ts";
import type { StompClient } from "./stomp-client.ts";

export const individual = { ack: "client-individual" };
export const oneAtATime = { ...individual, "stompgate-prefetch": 1 };

export function queuesFileOf(t: TestContext, rules: object[] | string) {
  const file = join(temporaryFolder(t), "queues.json");
  writeFileSync(file, typeof rules === "string" ? rules : JSON.stringify(rules));
  return file;
}

/** An embedded server on a fake clock, where `rule` is for the queue `q`, and a client of it. */
export async function serverWith(
  t: TestContext,
  rule: object = {},
  settings: SettingsInput = {},
  clock = new FakeClock(),
) {
  const queuesFile = queuesFileOf(t, [{ queue: "q", ...rule }]);
  const server = await startTestServer(t, { queuesFile, ...settings }, { clock });
  return { server, clock, queuesFile, client: await server.connect() };
}

/** Sends to `q`. A body such as "a1" is in the group "a", and one such as "a1!9" has the priority 9 too. */
export async function sendGrouped(client: StompClient, ...bodies: string[]) {
  for (const body of bodies) {
    const [, group, priority] = /^([a-z]?)\d*(?:!(\d))?$/.exec(body) ?? [];
    const asked = { ...(group && { "stompgate-group": group }), ...(priority && { "stompgate-priority": priority }) };
    client.write("SEND", { destination: "/queue/q", ...asked }, body);
  }
  await client.sync();
}

/** Two commits later, whatever the queues had to hand out is with the client. */
export async function assertNothingComes(client: StompClient) {
  for (const _ of [1, 2]) await client.send("/queue/barrier");
  assert.deepEqual(
    client.frames.map(({ command, text }) => `${command} ${text}`),
    [],
  );
}

/** Takes and acknowledges messages one after another. */
export async function workThrough(client: StompClient, count: number) {
  const texts: string[] = [];
  while (texts.length < count) {
    const message = await client.message();
    texts.push(message.text);
    client.write("ACK", { id: message.headers.ack });
  }
  return texts;
}

/** The `stompgate-dead-` headers, by the rest of their names. */
export function deathOf({ headers }: { headers: Record<string, string> }) {
  const dead = Object.entries(headers).filter(([name]) => name.startsWith("stompgate-dead-"));
  return Object.fromEntries(dead.map(([name, value]) => [name.slice("stompgate-dead-".length), value]));
}
