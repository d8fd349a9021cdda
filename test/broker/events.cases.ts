import assert from "node:assert/strict";
import { test } from "node:test";
import { Tags } from "../../src/broker/tags.ts";
import { eventually } from "../support/eventually.ts";
import { uniqueName } from "../support/server.ts";
import type { Open } from "./support.ts";
import { consume, enqueue, listen, message, numbers, publishAll, publishEvent, replay, storeEvent } from "./support.ts";

export function eventCases(open: Open) {
  test("events reach every matching subscriber in order, and none that has left", async (t) => {
    const { broker } = await open(t);
    const root = uniqueName();
    const [exact, leaver, star, tail] = ["a", "a", "*", ">"].map((end) => listen(broker, `${root}.${end}`));
    await Promise.all([exact, leaver, star, tail].map(({ live }) => live));
    await publishAll(broker, `${root}.a`, numbers(50));
    for (const each of [exact, leaver, star, tail]) assert.deepEqual(await each.takeTexts(50), numbers(50));

    leaver.close();
    await publishEvent(broker, message(`${root}.a.b`, "deep"));
    await publishEvent(broker, message(`${root}.a`, "last"));
    assert.deepEqual(
      (await tail.take(2)).map(({ channel }) => channel),
      [`${root}.a.b`, `${root}.a`],
    );
    for (const each of [exact, star]) assert.deepEqual(await each.takeTexts(1), ["last"]);
    assert.equal(leaver.all.length, 50);
  });

  test("a group shares events, and passes over a member that declines", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const [first, , second] = [true, false, true].map((accepts) => listen(broker, channel, "night shift: 1", accepts));
    const outsider = listen(broker, channel);
    await Promise.all([first.live, outsider.live]);
    await publishAll(broker, channel, numbers(20));
    await outsider.take(20);
    await eventually(() => first.all.length + second.all.length >= 20);
    assert.deepEqual([...first.texts, ...second.texts].sort(), numbers(20).sort());
    assert.ok(first.all.length > 0 && second.all.length > 0);
  });

  test("what is sent straight after subscribing arrives, unchanged, in each pattern", async (t) => {
    const { broker } = await open(t);
    const channel = `${uniqueName()}.größe.__proto__`;
    const tags = Tags.of([
      ["__proto__", "x"],
      ["ü", "line\nbreak"],
      ["empty", ""],
    ]);
    const sent = [
      message(
        channel,
        Uint8Array.from({ length: 256 }, (_, byte) => byte),
        { tags, metadata: "née" },
      ),
      message(channel, ""),
      message(channel, "", { tags }),
      message(channel, "", { metadata: "only" }),
      message(channel, Buffer.alloc(1_500_000, "large")),
    ];
    const receivers = [
      listen(broker, channel),
      replay(broker, channel, { from: "new" }),
      consume(broker, channel, 64, ({ lease }) => lease.ack()),
    ];
    await Promise.all(
      sent.flatMap((each) => [publishEvent(broker, each), storeEvent(broker, each), enqueue(broker, each)]),
    );
    for (const receiver of receivers) {
      for (const [index, { channel, metadata, tags, body }] of (await receiver.take(sent.length)).entries()) {
        assert.deepEqual(
          { channel, metadata, tags: new Map(tags), body: Buffer.from(body) },
          { ...sent[index], tags: new Map(sent[index].tags) },
        );
      }
    }
  });
}
