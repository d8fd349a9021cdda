import assert from "node:assert/strict";
import { FakeClock } from "../support/fake-clock.ts";
import { oneAtATime } from "../support/queues.ts";
import { sessionTest, texts, wireTest } from "../support/wire.ts";

wireTest("a delayed message is not delivered before its time", async ({ start, name }) => {
  const client = await (await start({ foreignHeaders: true })).connect();
  const destination = `/queue/${name}`;
  await client.subscribe(destination);
  const dueAt = Date.now() + 150;
  const delays = { delay: 150, "x-delay": 150, AMQ_SCHEDULED_DELAY: 150, AMQ_SCHEDULED_TIME: dueAt };
  for (const [header, value] of Object.entries(delays)) client.write("SEND", { destination, [header]: value }, header);
  const first = await client.message();
  assert.ok(Date.now() >= dueAt);
  assert.deepEqual(texts([first, ...(await client.messages(3))]).sort(), Object.keys(delays).sort());
});

wireTest("an expired message is counted and not delivered", async ({ start, name }) => {
  const server = await start({ foreignHeaders: true });
  const client = await server.connect();
  const destination = `/queue/${name}`;
  await client.send(destination, "stale", { expiration: 0 });
  await client.send(destination, "stale", { expires: Date.now() - 1 });
  await client.send(destination, "for ever", { expires: 0 });
  await client.send(destination, "fresh", { expiration: 600_000 });
  await client.subscribe(destination);
  assert.deepEqual(texts(await client.messages(2)), ["for ever", "fresh"]);
  assert.equal(server.broker.counters.expired, 2);
});

wireTest("without the setting, delay, expiration and expires are only tags", async ({ start, name }) => {
  const client = await (await start()).connect();
  await client.send(`/queue/${name}`, "x", { delay: "600000", expiration: "never", expires: "1" });
  await client.subscribe(`/queue/${name}`);
  assert.deepEqual((await client.message()).lines.slice(4).sort(), ["delay:600000", "expiration:never", "expires:1"]);
});

wireTest("a bad time is an invalid header, by name", async ({ start, name, embedded }) => {
  const server = await start({ foreignHeaders: true });
  const cases = [
    ["delay", "-1"],
    ["x-delay", "1.5"],
    ["AMQ_SCHEDULED_DELAY", ""],
    ["AMQ_SCHEDULED_TIME", "soon"],
    ["expiration", "1e3"],
    ["expires", " 1"],
  ];
  for (const [header, value] of embedded ? cases : [...cases, ["x-delay", "43201000"]]) {
    const client = await server.connect();
    client.write("SEND", { destination: `/queue/${name}`, [header]: value }, "x");
    assert.ok((await client.error("invalid header")).text.includes(header));
  }
});

sessionTest("a message that would expire before its delay is over is refused", async ({ start, name }) => {
  // The date moves on at every reading, as a real one may between two headers.
  const clock = new FakeClock();
  const now = clock.now.bind(clock);
  clock.now = () => {
    clock.jump(1);
    return now();
  };
  const server = await start({ foreignHeaders: true }, { clock });
  for (const life of [{ expiration: 5000 }, { expiration: 0 }, { expires: Date.now() + 1000 }]) {
    const client = await server.connect();
    client.write("SEND", { destination: `/queue/${name}`, "x-delay": 5000, ...life, receipt: "r" }, "x");
    assert.match((await client.error("invalid header")).text, /x-delay and expir/);
  }
});

wireTest("expiration:0 is delivered if a consumer can take it at once", async ({ start, name }) => {
  const client = await (await start({ foreignHeaders: true })).connect();
  const destination = `/queue/${name}`;
  await client.subscribe(destination, oneAtATime);
  await client.send(destination, "taken", { expiration: 0 });
  const taken = await client.message();
  await client.send(destination, "nobody is free", { expiration: 0 });
  await client.send(destination, "next");
  await client.ack(taken);
  assert.deepEqual(texts([taken, await client.message()]), ["taken", "next"]);
});

wireTest("a negative x-delay, as RabbitMQ delivers it, is no delay", async ({ start, name }) => {
  const client = await (await start()).connect();
  await client.subscribe(`/queue/${name}`);
  await client.send(`/queue/${name}`, "x", { "x-delay": -600_000 });
  assert.equal((await client.message()).headers["x-delay"], "-600000");
});

wireTest(
  "a delay on a topic or the store is kept by the embedded broker, and refused by a gateway",
  async ({ start, name, embedded }) => {
    const server = await start();
    for (const destination of [`/topic/${name}`, `/topic-store/${name}`]) {
      const client = await server.connect();
      await client.subscribe(destination);
      const dueAt = Date.now() + 100;
      client.write("SEND", { destination, "x-delay": 100 }, "later");
      if (!embedded) {
        assert.match((await client.error("not supported")).text, /delays on topics/);
        continue;
      }
      assert.equal((await client.message()).text, "later");
      assert.ok(Date.now() >= dueAt);
    }
  },
);

wireTest("of two expiry times the earlier holds, whichever header has it", async ({ start, name }) => {
  const client = await (await start({ foreignHeaders: true })).connect();
  const destination = `/queue/${name}`;
  const [expires, expiration] = [Date.now() - 1, 600_000];
  await client.send(destination, "stale", { expires, expiration });
  await client.send(destination, "stale", { expiration, expires });
  await client.send(destination, "fresh", { expiration, expires: Date.now() + 600_000 });
  await client.subscribe(destination);
  assert.equal((await client.message()).text, "fresh");
});
