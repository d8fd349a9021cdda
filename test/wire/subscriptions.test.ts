import assert from "node:assert/strict";
import { numbers, sendAll, sessionTest, texts, wireTest } from "../support/wire.ts";

wireTest("1.0 needs no id, gets one back if it gave one, and unsubscribes by either", async ({ start, name }) => {
  const client = await (await start()).connect({ "accept-version": "1.0" });
  await client.call("SUBSCRIBE", { destination: `/topic/${name}.a` });
  await client.subscribe(`/topic/${name}.b`, { id: "b" });
  await client.subscribe(`/topic/${name}.c`, { id: "c" });
  for (const [rest, id] of [
    ["a", undefined],
    ["b", "b"],
  ]) {
    await client.send(`/topic/${name}.${rest}`, "x");
    assert.equal((await client.message()).headers.subscription, id);
  }
  await client.call("UNSUBSCRIBE", { destination: `/topic/${name}/a` });
  await client.call("UNSUBSCRIBE", { id: "b" });
  for (const rest of ["a", "b", "c"]) await client.send(`/topic/${name}.${rest}`, rest);
  assert.equal((await client.message()).text, "c");
});

sessionTest("bad subscriptions are refused", async ({ start, name }) => {
  const server = await start({ maxSubscriptions: 2, maxAckTimeoutSeconds: 60 });
  const queue = { id: "new", destination: `/queue/${name}` };
  const cases: [string, Record<string, string>, string, RegExp][] = [
    ["SUBSCRIBE", { destination: "/topic/a" }, "invalid subscription", /needs an id/],
    ["SUBSCRIBE", { ...queue, id: "0" }, "invalid subscription", /already/],
    ["SUBSCRIBE", { ...queue, ack: "manual" }, "invalid subscription", /client-individual/],
    ["UNSUBSCRIBE", { destination: "/topic/a" }, "invalid subscription", /needs an id/],
    ["SUBSCRIBE", { ...queue, selector: "a = 1" }, "selectors not supported", /selector/],
    ["SUBSCRIBE", { ...queue, "prefetch-count": "-1" }, "invalid header", /prefetch-count/],
    ["SUBSCRIBE", { ...queue, "activemq.prefetchSize": "x" }, "invalid header", /activemq.prefetchSize/],
    ["SUBSCRIBE", { ...queue, "ack-timeout": "-1" }, "invalid header", /ack-timeout/],
    ["SUBSCRIBE", { ...queue, "ack-timeout": "60001" }, "invalid header", /ack-timeout/],
    ["SUBSCRIBE", { id: "g", destination: "/topic/a", group: "a b" }, "invalid header", /group/],
    ["NACK", { id: "x", requeue: "maybe" }, "invalid header", /requeue/],
  ];
  for (const [command, headers, refusal, cause] of cases) {
    for (const version of ["1.1", "1.2"]) {
      const client = await server.connect({ "accept-version": version });
      await client.subscribe("/reply/taken", { selector: "" });
      client.write(command, headers);
      assert.match((await client.error(refusal)).text, cause);
    }
  }
  const client = await server.connect();
  for (const id of numbers(3)) client.write("SUBSCRIBE", { id, destination: "/reply/r" });
  await client.error("limit exceeded");
});

wireTest("events reach every subscriber in order, and acks on them do nothing", async ({ start, name }) => {
  const server = await start();
  const [publisher, ...subscribers] = await Promise.all([server.connect(), server.connect(), server.connect()]);
  await publisher.send(`/topic/${name}.unheard`, "early");
  await Promise.all(
    subscribers.map((subscriber) =>
      subscriber.subscribe(`/topic/${name}`, { ack: "client", "start-from": "nonsense" }),
    ),
  );
  await sendAll(publisher, `/topic/${name}`, numbers(90));
  const ids = new Set();
  for (const subscriber of subscribers) {
    const messages = await subscriber.messages(90);
    assert.deepEqual(texts(messages), numbers(90));
    for (const { headers } of messages) ids.add(headers["message-id"]);
    await subscriber.nack(messages[5]);
    await subscriber.ack(messages[9]);
    assert.deepEqual(subscriber.frames, []);
  }
  assert.equal(ids.size, 180);
});

wireTest("each message goes to one member of a group", async ({ start, name }) => {
  const client = await (await start()).connect();
  for (const destination of [`/topic/${name}`, `/topic-store/${name}`]) {
    for (const [id, group] of [
      ["a", "g"],
      ["b", "g"],
      ["c", "h"],
    ])
      await client.subscribe(destination, { id, group });
    await sendAll(client, destination, numbers(40));
    const messages = await client.messages(80);
    const got = (id: string) => texts(messages.filter(({ headers }) => headers.subscription === id));
    assert.deepEqual([...got("a"), ...got("b")].sort(), numbers(40).sort());
    assert.ok(got("a").length > 0 && got("b").length > 0);
    assert.deepEqual(got("c"), numbers(40));
    for (const id of ["a", "b", "c"]) await client.call("UNSUBSCRIBE", { id });
  }
});
