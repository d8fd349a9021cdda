import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { Broker, Lease } from "../../src/broker/broker.ts";
import { Selector } from "../../src/broker/selector/selector.ts";
import { Tags } from "../../src/broker/tags.ts";
import type { Claim } from "../../src/embedded/storage/storage.ts";
import { ack, consume, enqueue, message, textOf } from "../broker/support.ts";
import { FaultyDisk } from "../faults/faulty-disk.ts";
import { range } from "../faults/support.ts";
import { eventually } from "../support/eventually.ts";
import { assertNothingComes, individual, serverWith } from "../support/queues.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { texts } from "../support/wire.ts";

const WAITING = 10_000;
const RARE = "kind = 'rare'";

const send = (broker: Broker, kind: string, body = kind, queue = "q") =>
  enqueue(broker, message(queue, body, { tags: Tags.from({ kind }) }));

/** Says how many messages have been held against a selector since it was last asked. */
function countMatches(t: TestContext) {
  const { matches } = Selector.prototype;
  let count = 0;
  Selector.prototype.matches = function (tags) {
    count++;
    return matches.call(this, tags);
  };
  cleanUp(t, () => Object.assign(Selector.prototype, { matches }));
  return () => {
    const counted = count;
    count = 0;
    return counted;
  };
}

function select(broker: Broker, queue: string, selector: string, window = Number.POSITIVE_INFINITY) {
  const arrived: { text: string; lease: Lease }[] = [];
  const { resume } = broker.subscribeToQueue(queue, {
    selector,
    credit: () => window - arrived.length,
    deliver: (queued, lease) => void arrived.push({ text: textOf(queued), lease }),
    fail() {},
  });
  return async () => {
    await eventually(() => arrived.length > 0, "a match");
    const [next] = arrived.splice(0, 1);
    resume();
    return next;
  };
}

test("a selector looks at each waiting message once, whatever is sent, refused or released afterwards", async (t) => {
  const { broker } = await startTestServer(t);
  await Promise.all(range(WAITING).map((index) => send(broker, index % 2500 === 2499 ? "rare" : "common")));
  const looks = countMatches(t);
  const next = select(broker, "q", RARE);
  for (const _ of range(4)) await (await next()).lease.ack();
  assert.equal(looks(), WAITING);

  for (const round of range(10)) {
    await Promise.all([send(broker, "common"), send(broker, "rare", `r${round}`)]);
    for (const ending of ["release", "nack", "ack"] as const) {
      const { text, lease } = await next();
      assert.equal(text, `r${round}`);
      await lease[ending]();
    }
  }
  // A new message is also tried as it arrives, to learn whether the storage need be asked.
  assert.ok(looks() <= 10 * 8);

  const plain = consume(broker, "q", 1);
  for (const ending of ["release", "nack", "release", "ack"] as const) await (await plain.next()).lease[ending]();
  await ack(await plain.next());
  plain.close();
  await send(broker, "rare", "last");
  assert.equal((await next()).text, "last");
  assert.ok(looks() <= 20);
});

test("a message is tried against the selectors that can match it, and wakes only their consumers", async (t) => {
  const disk = await FaultyDisk.open();
  const { broker } = await startTestServer(t, {}, { storage: disk });
  const texts = [...range(200).map((index) => `kind = 'k${index}'`), "kind LIKE 'odd%'"];
  const consumers = texts.map((text) => select(broker, "q", text));
  for (const [index, next] of consumers.entries()) {
    await send(broker, index < 200 ? `k${index}` : "odd one");
    await (await next()).lease.ack();
  }
  const claimed = new Set();
  disk.tamper = (batch) => {
    for (const read of batch.reads) claimed.add((read as Claim).selector);
    return batch;
  };
  const looks = countMatches(t);
  await send(broker, "k7");
  assert.equal((await consumers[7]()).text, "k7");
  assert.deepEqual([...claimed], ["kind = 'k7'"]);
  assert.ok(looks() <= 3);
});

test("selectors that are too costly to try on arrival still get their messages", async (t) => {
  const { broker } = await startTestServer(t);
  const consumers = range(50).map((index) => select(broker, "q", `${"kind = 'x' OR ".repeat(200)}kind = 'k${index}'`));
  await send(broker, "k0");
  await consumers[0]();
  await Promise.all([...range(20).map(() => send(broker, "other".repeat(50))), send(broker, "k49")]);
  assert.equal((await consumers[49]()).text, "k49");
});

for (const how of ["single", "exclusive"]) {
  test(`a queue has one ${how} consumer, whatever the selectors`, async (t) => {
    const { server, client } = await serverWith(t, { singleConsumer: how === "single" }, { profile: "activemq" });
    const other = await server.connect();
    await client.subscribe("/queue/q", { ...individual, selector: RARE, "activemq.exclusive": `${how !== "single"}` });
    await other.subscribe("/queue/q", individual);
    for (const kind of ["common", "rare"]) await client.send("/queue/q", kind, { kind });
    assert.equal((await client.message()).text, "rare");
    await assertNothingComes(other);
    await client.call("UNSUBSCRIBE", { id: 0 });
    assert.deepEqual(texts(await other.messages(2)).sort(), ["common", "rare"]);
  });
}

test("a wildcard's queue that turns out to have no match leaves its turn to the next", async (t) => {
  const { broker } = await startTestServer(t);
  const next = select(broker, "w.*", RARE, 1);
  await send(broker, "rare", "first", "w.first");
  await send(broker, "common", "barrier", "barrier");
  await Promise.all(range(3).map(() => send(broker, "common", "common", "w.none")));
  const rival = consume(broker, "w.none", 1);
  await rival.next();
  await send(broker, "rare", "second", "w.second");
  await send(broker, "common", "barrier", "barrier");
  assert.deepEqual([(await next()).text, (await next()).text], ["first", "second"]);
});

test("the holder of a group gets its new messages, though another consumer has a selector", async (t) => {
  const { server, client } = await serverWith(t, {}, { profile: "activemq" });
  await (await server.connect()).subscribe("/queue/q", { selector: RARE });
  await client.subscribe("/queue/q", { ack: "client" });
  for (const text of ["1", "2", "3"]) {
    await client.send("/queue/q", text, { JMSXGroupID: "g" });
    assert.equal((await client.message()).text, text);
    await assertNothingComes(client);
  }
});
