import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { uniqueName } from "../support/server.ts";
import type { Open } from "./support.ts";
import { numbers, replay, storeAll } from "./support.ts";

export function storeCases(open: Open) {
  test("a store subscription starts where it was asked to", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await storeAll(broker, channel, ["1", "2"]);
    const first = replay(broker, channel, { from: "first" });
    const [, second] = await first.take(2);
    await eventually(() => Date.now() > second.timestamp + 1);
    await storeAll(broker, channel, ["3"]);
    const third = await first.next();
    assert.deepEqual(
      first.all.map(({ sequence }) => sequence),
      [1, 2, 3],
    );
    assert.ok(Math.abs(third.timestamp - Date.now()) < 60_000);

    const expectations = [
      [{ from: "new" }, "45"],
      [{ from: "last" }, "345"],
      [{ from: "sequence", sequence: 0 }, "12345"],
      [{ from: "sequence", sequence: 2 }, "2345"],
      [{ from: "sequence", sequence: 5 }, "5"],
      [{ from: "sequence", sequence: 9, orNew: true }, "45"],
      [{ from: "time", time: 0 }, "12345"],
      [{ from: "time", time: third.timestamp }, "345"],
    ] as const;
    const readers = expectations.map(([start]) => replay(broker, channel, start));
    await Promise.all(readers.map(({ live }) => live));
    await storeAll(broker, channel, ["4", "5"]);
    for (const [index, [start, expected]] of expectations.entries()) {
      assert.equal((await readers[index].takeTexts(expected.length)).join(""), expected, JSON.stringify(start));
    }
  });

  test("a store subscription goes at its reader's pace, from replay into live traffic", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await storeAll(broker, channel, numbers(100));
    const slow = replay(broker, channel, { from: "first" }, { room: 3 });
    const quick = replay(broker, channel, { from: "first" });
    await storeAll(broker, channel, numbers(100, 101));
    await Promise.all([quick.take(200), slow.take(3)]);
    assert.equal(slow.all.length, 3);
    slow.allow(1000);
    assert.equal(slow.all.length, 3, "resume does not deliver from inside the call");
    await slow.take(197);
    assert.deepEqual(slow.texts, numbers(200));
  });

  test("a store group gets each message once", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const members = [1, 2].map(() => replay(broker, channel, { from: "new" }, { group: "workers" }));
    await Promise.all(members.map(({ live }) => live));
    await storeAll(broker, channel, numbers(20));
    const texts = () => members.flatMap((member) => member.texts);
    await eventually(() => texts().length >= 20);
    assert.deepEqual(texts().sort(), numbers(20).sort());
  });
}
