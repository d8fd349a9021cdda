import assert from "node:assert/strict";
import { numbers, sendAll, wireTest } from "../support/wire.ts";

wireTest("a stalled reader gets every message once, from replay into live traffic", async ({ start, name }) => {
  const server = await start();
  const destination = `/topic-store/${name}`;
  const [writer, reader] = [await server.connect(), await server.connect()];
  const bodies = numbers(1500).map((number) => number.padEnd(5000));
  await sendAll(writer, destination, bodies.slice(0, 500));
  await reader.subscribe(destination, { "start-from": "first" });
  reader.socket.pause();
  await sendAll(writer, destination, bodies.slice(500, 1300));
  reader.socket.resume();
  await sendAll(writer, destination, bodies.slice(1300));
  const messages = await reader.messages(1500);
  assert.deepEqual(
    messages.map(({ headers }) => headers["kubemq-sequence"]),
    numbers(1500),
  );
  assert.ok(messages.every(({ text }, index) => text === bodies[index]));
});
