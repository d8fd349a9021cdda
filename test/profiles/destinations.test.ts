import assert from "node:assert/strict";
import { test } from "node:test";
import { definitionsFileOf } from "../support/definitions.ts";
import { individual } from "../support/queues.ts";
import type { StompClient } from "../support/stomp-client.ts";
import { numbers, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

/** For each filter, the destinations that its messages name. */
async function routed(client: StompClient, filters: string[], destinations: string[], last: string) {
  for (const id of [...filters, last]) await client.subscribe(id, { id });
  for (const destination of destinations) await client.send(destination);
  const seen = Object.fromEntries(filters.map((filter) => [filter, [] as string[]]));
  return {
    async are(expected: Record<string, string[]>) {
      for (const { headers } of await client.messages(Object.values(expected).flat().length))
        seen[headers.subscription].push(headers.destination);
      await client.send(last);
      assert.equal((await client.message()).headers.subscription, last);
      for (const names of Object.values(seen)) names.sort();
      assert.deepEqual(seen, expected);
    },
  };
}

wireTest("rabbitmq: # is any number of segments, anywhere, and > is ordinary", async ({ start, name }) => {
  const client = await (await start(RABBITMQ)).connect();
  const [a, ab, abc, ac, tail] = ["", ".b", ".b.c", ".c", ".>"].map((rest) => `/topic/${name}${rest}`);
  const expected = {
    [`${a}.#`]: [a, tail, ab, abc, ac],
    [`${a}.#.c`]: [abc, ac],
    [`${a}.*`]: [tail, ab, ac],
    [tail]: [tail],
  };
  await (await routed(client, Object.keys(expected), [a, ab, abc, ac, tail], `/topic/last${name}`)).are(expected);
});

wireTest("rabbitmq: each exchange is a space of its own", async ({ t, start, name }) => {
  const exchanges = ["e", "f"].map((letter) => ({ name: letter + name, type: "topic" }));
  const client = await (
    await start({ ...RABBITMQ, definitionsFile: definitionsFileOf(t, { exchanges, queues: [{ name }] }) })
  ).connect();
  const [e, f, topic] = [`/exchange/e${name}/k.1`, `/exchange/f${name}`, `/topic/${name}`];
  const expected = {
    [`/exchange/e${name}/#`]: [e],
    [f]: [f],
    [`/exchange/amq.topic/${name}`]: [topic],
    "/exchange/amq.fanout/any": ["/exchange/amq.fanout/other"],
    "/exchange/amq.direct/#": [],
    "/topic/#.1": [],
    [`/amq/queue/${name}`]: [`/queue/${name}`],
  };
  const sent = [e, f, topic, "/exchange/amq.fanout/other", "/exchange/amq.direct/k", `/queue/${name}`];
  await (await routed(client, Object.keys(expected), sent, `/topic/last${name}`)).are(expected);
});

wireTest("loose names work, and come back as they were written", async ({ start, name }) => {
  const client = await (await start({ looseNames: true, echoDestination: true })).connect({ "accept-version": "1.0" });
  const topics = [".a b", "..x", ".a:b;c", ".x."].map((rest) => `/topic/${name}${rest}`);
  const queue = `/queue/${name}: two words`;
  const expected = { [`/topic/${name}.>`]: topics.toSorted(), [topics[0]]: [topics[0]], [queue]: [queue] };
  await (await routed(client, Object.keys(expected), [...topics, queue], `/topic/last${name}`)).are(expected);
});

wireTest("activemq: a list sends to each destination, and subscribes to each", async ({ start, name }) => {
  const client = await (await start(ACTIVEMQ)).connect();
  await client.subscribe(`/queue/${name}.a,${name}.b,/topic/${name}`);
  await client.send(`/queue/${name}.a, /queue/${name}.b,/topic/${name},/queue/${name}/a`, "once each");
  const destinations = (await client.messages(3)).map(
    ({ headers }) => `${headers.subscription} ${headers.destination}`,
  );
  assert.deepEqual(destinations.sort(), [`0 /queue/${name}.a`, `0 /queue/${name}.b`, `0 /topic/${name}`]);
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.send(`/queue/${name}.b,/topic/${name}`, "kept");
  await client.subscribe(`/queue/${name}.b`, { id: "1" });
  const { text, headers } = await client.message();
  assert.deepEqual([text, headers.subscription], ["kept", "1"]);
});

test("activemq: a wildcard reads old and new queues under one prefetch, but no dead letters", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  for (const n of numbers(100)) client.write("SEND", { destination: `/queue/a.${n}` }, n);
  await client.send("/queue/b.1", "other");
  await client.subscribe("/queue/a.>", { ...individual, "activemq.prefetchSize": 3 });
  const held = await allThatComes(client);
  assert.equal(held.length, 3);
  for (const n of numbers(100, 101)) client.write("SEND", { destination: `/queue/a.${n}` }, n);
  const seen: string[] = [];
  while (seen.length < 200) {
    const { text, headers } = held.pop() ?? (await client.message());
    assert.equal(headers.destination, `/queue/a.${text}`);
    seen.push(text);
    client.write(text === "7" ? "NACK" : "ACK", { id: headers.ack });
  }
  assert.deepEqual(seen.sort(), numbers(200).sort());
  await client.subscribe("/queue/*.*.7,/queue/b.>", { id: "1" });
  assert.deepEqual(texts(await allThatComes(client)), ["other"]);
  await client.subscribe("/queue/dlq.>", { id: "2" });
  assert.equal((await client.message()).text, "7");
});

test("a wildcard's messages keep the separators that its subscriber wrote", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  const spelt = {
    "/topic/a/b.>": "/topic/a/b.c.d",
    "/topic/a.b/>": "/topic/a.b/c/d",
    "/topic/*/b/>": "/topic/a/b/c/d",
  };
  for (const id of Object.keys(spelt)) await client.subscribe(id, { id });
  await client.send("/topic/a.b.c.d");
  const messages = await client.messages(3);
  assert.deepEqual(
    Object.fromEntries(messages.map(({ headers }) => [headers.subscription, headers.destination])),
    spelt,
  );
});

test("activemq: a bare name is a queue, and MULTICAST on one is refused for the artemis profile", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("x", { "subscription-type": "ANYCAST" });
  await client.send("x", "bare", { "destination-type": "warehouse" });
  await client.send("/queue/x", "prefixed", { "destination-type": "MULTICAST" });
  const seen = (await allThatComes(client)).map(({ text, headers }) => `${headers.destination} ${text}`);
  assert.deepEqual(seen, ["/queue/x bare", "/queue/x prefixed"]);
  for (const [command, header] of [
    ["SEND", "destination-type"],
    ["SUBSCRIBE", "subscription-type"],
  ])
    assert.match(
      await refusal(server, "not supported", command, { destination: "x", [header]: "MULTICAST" }),
      /PROFILE=artemis/,
    );
});

test("under a profile, a name that would silently get nothing is still refused", async (t) => {
  const { server } = await standIn(t, ACTIVEMQ);
  for (const destination of ["/queue", "/topic/", "/queue/a,", "/topic-store/a.>", "/exchange/e/k", "/queue/ a"])
    await refusal(server, "invalid destination", "SUBSCRIBE", { destination });
  await refusal(server, "invalid destination", "SEND", { destination: "/queue/a.*" });
});

test("with default settings, a spelling that could be meant as it stands is an ordinary name", async (t) => {
  const { client } = await standIn(t, {});
  const names = ["/topic/a/#b", "/topic/c++", "/queue/a,b", "/reply-queue/x", "/queue/a?b"];
  for (const id of names) await client.subscribe(id, { id });
  for (const destination of ["/topic/a/b", "/queue/a", ...names]) await client.send(destination, destination);
  assert.deepEqual((await bodies(client, names.length)).sort(), names.sort());
  assert.deepEqual(await allThatComes(client), []);
});
