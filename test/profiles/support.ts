import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer, type TestServer } from "../support/server.ts";
import type { StompClient } from "../support/stomp-client.ts";
import { texts } from "../support/wire.ts";

export const ACTIVEMQ = { profile: "activemq" } as const;
export const ARTEMIS = { profile: "artemis" } as const;
export const RABBITMQ = { profile: "rabbitmq" } as const;

type Headers = Record<string, string | number>;

/** An embedded server on a fake clock, and a client of it. */
export async function standIn(t: TestContext, settings: SettingsInput, connect: Headers = {}) {
  const clock = new FakeClock();
  const server = await startTestServer(t, settings, { clock });
  return { server, clock, client: await server.connect(connect) };
}

export async function bodies(client: StompClient, count: number) {
  return texts(await client.messages(count));
}

/** All that has come by the time that a few commits have passed. */
export async function allThatComes(client: StompClient) {
  for (const _ of [1, 2, 3]) await client.send("/queue/barrier");
  return client.frames.splice(0);
}

export async function refusal(
  server: TestServer,
  message: string,
  command: string,
  headers: Headers,
  connect: Headers = {},
) {
  const client = await server.connect(connect);
  client.write(command, { id: "0", ...headers });
  return (await client.error(message)).text;
}

export async function queueNames(server: TestServer) {
  const { channels } = await server.broker.channels.list({ pattern: "queues", offset: 0, limit: 1000 });
  return channels.map(({ name }) => name).filter((name) => name !== "barrier");
}

export async function assertEmpty(server: TestServer, destination: string) {
  const client = await server.connect();
  await client.subscribe(destination);
  assert.deepEqual(texts(await allThatComes(client)), []);
  await client.call("DISCONNECT");
}
