// What a client abandons must leave memory and the database as they were.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { FaultyDisk } from "../faults/faulty-disk.ts";
import { range } from "../faults/support.ts";
import { eventually } from "../support/eventually.ts";
import { individual } from "../support/queues.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import type { StompClient } from "../support/stomp-client.ts";
import { rowsIn } from "./tables.ts";

const TEMPORARIES = 2000;
const HUGE_SELECTOR = `n IN (${range(550).map((index) => `'${index}'`)})`;

async function start(t: TestContext, database: Database) {
  const disk = new FaultyDisk(database, true);
  const settings = { profile: "activemq", maxSubscriptions: 2 * TEMPORARIES, heartbeatMs: 0 } as const;
  return { disk, server: await startTestServer(t, settings, { storage: disk }) };
}

const HABITS: Record<string, (client: StompClient) => Promise<unknown>> = {
  async "an abandoned transaction"(client) {
    await client.subscribe("/queue/kept", individual);
    const { headers } = await client.message();
    client.write("BEGIN", { transaction: "t" });
    client.write("ACK", { transaction: "t", id: headers.ack });
    for (const index of range(300))
      client.write("SEND", { transaction: "t", destination: `/queue/q${index}` }, "x".repeat(10_000));
  },

  async "a huge selector"(client) {
    for (const id of range(50))
      await client.subscribe("/queue/kept", { id, selector: `${HUGE_SELECTOR} OR n = ${id}` });
    await client.subscribe("/topic/t", { id: "topic", selector: HUGE_SELECTOR });
    const durable = { id: "durable", "activemq.subscriptionName": "s" };
    await client.subscribe("/topic/t", { ...durable, selector: HUGE_SELECTOR });
    await client.send("/topic/t", "no match");
    await client.call("UNSUBSCRIBE", durable);
  },

  // In turn they hold a message, a delayed one, a lease, and a dead letter.
  async "thousands of temporary queues"(client) {
    for (const id of range(TEMPORARIES)) {
      const destination = `/temp-queue/${id}`;
      client.write("SEND", { destination, ...(id % 4 === 1 && { AMQ_SCHEDULED_DELAY: 3_600_000 }) }, "x");
      if (id % 4 > 1) client.write("SUBSCRIBE", { id, destination, ...individual });
    }
    for (const { headers } of await client.messages(TEMPORARIES / 2))
      if (Number(headers.subscription) % 4 === 3) client.write("NACK", { id: headers.ack });
  },
};

for (const [habit, play] of Object.entries(HABITS)) {
  for (const ending of ["the connection closes", "a crash"]) {
    test(`nothing is left of ${habit} after ${ending}`, async (t) => {
      const database = await Database.open(":memory:");
      cleanUp(t, () => database.close());
      let { server, disk } = await start(t, database);
      const client = await server.connect({ "client-id": "c" });
      await client.send("/queue/kept", "kept");
      const before = await rowsIn(database);
      await play(client);
      await client.sync();
      assert.ok(server.budget.bytes > 0);
      if (ending === "a crash") {
        await disk.close();
        await server.close();
        ({ server } = await start(t, database));
      } else client.destroy();
      const { broker, budget, sessions } = server;
      const queues = async () => (await broker.channels.list({ pattern: "queues", offset: 0, limit: 1 })).total;
      await eventually(async () => sessions.slots.size === 0 && (await queues()) === 1, "the queues to go");
      await purge(broker.channels, "queues", "barrier");
      assert.deepEqual([budget.bytes, await rowsIn(database)], [0, before]);
    });
  }
}
