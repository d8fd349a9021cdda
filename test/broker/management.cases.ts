import assert from "node:assert/strict";
import { test } from "node:test";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { eventually } from "../support/eventually.ts";
import { uniqueName } from "../support/server.ts";
import type { Open } from "./support.ts";
import { ack, consume, enqueue, enqueueAll, failsWith, listen, message, numbers, storeAll, textOf } from "./support.ts";

export function managementCases(open: Open) {
  test("channels are listed with their figures, and null for what has none", async (t) => {
    const { broker } = await open(t);
    const search = uniqueName();
    await enqueueAll(broker, `${search}.a`, ["x"]);
    await enqueueAll(broker, `${search}.b`, ["x", "yy", "zzz"]);
    await consume(broker, `${search}.b`, 1).next();
    listen(broker, `${search}.c`);

    const { channels, total } = await broker.channels.list({ search, order: "depth", offset: 0, limit: 10 });
    assert.equal(total, 3);
    assert.deepEqual(
      channels.map((row) => [row.pattern, row.name.at(-1), row.depth, row.consumers, row.unsettled, row.sentBytes]),
      [
        ["queues", "b", 3, 1, 1, 6],
        ["queues", "a", 1, 0, 0, 1],
        ["events", "c", null, 1, 0, 0],
      ],
    );
    const page = await broker.channels.list({ search, pattern: "queues", offset: 1, limit: 1 });
    assert.deepEqual([page.total, page.channels.map(({ name }) => name)], [2, [`${search}.b`]]);
    assert.ok(Number((await broker.channels.totals()).queued) >= 4);
  });

  test("browsing pages through a queue or a store and consumes nothing", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const texts = numbers(5).map((digit) => digit.repeat(1000));
    await Promise.all([enqueueAll(broker, channel, texts), storeAll(broker, channel, texts)]);
    for (const pattern of ["queues", "store"] as const) {
      const page = await broker.channels.browse(pattern, channel, { after: 0, limit: 2, maxBytes: 100_000 });
      const rest = await broker.channels.browse(pattern, channel, {
        after: page[1].sequence,
        limit: 9,
        maxBytes: 1500,
      });
      assert.deepEqual([page.map(textOf), rest.map(textOf)], [texts.slice(0, 2), texts.slice(2, 4)]);
    }
    const deliveries = await consume(broker, channel, 64, ack).take(5);
    assert.deepEqual(
      deliveries.map((each) => textOf(each)[0] + each.deliveries),
      ["11", "21", "31", "41", "51"],
    );
  });

  test("dead letters move back, and a purge empties a queue", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await enqueueAll(broker, `dlq.${channel}`, numbers(70));
    assert.equal((await broker.channels.act("queues", `dlq.${channel}`, { kind: "move back" })).count, 70);
    const restored = await broker.channels.browse("queues", channel, { after: 0, limit: 70, maxBytes: 100_000 });
    assert.deepEqual(restored.map(textOf), numbers(70));
    assert.equal(await purge(broker.channels, "queues", channel), 70);
    await eventually(async () => {
      const { channels } = await broker.channels.list({ search: channel, offset: 0, limit: 10 });
      return channels.every(({ depth }) => depth === 0);
    });
  });

  test("closing finishes what was accepted, and takes no more", async (t) => {
    const { broker } = await open(t);
    const sent = enqueueAll(broker, uniqueName(), numbers(10));
    await broker.close();
    await sent;
    assert.equal(broker.available, false);
    await assert.rejects(async () => enqueue(broker, message("late", "x")), failsWith("unavailable"));
  });
}
