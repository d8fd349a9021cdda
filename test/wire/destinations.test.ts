import assert from "node:assert/strict";
import { sessionTest, texts, wireTest } from "../support/wire.ts";

wireTest("every prefix and spelling names one channel, shown in the standard form", async ({ start, name }) => {
  const client = await (await start()).connect();
  const spellings = {
    "/queue/": ["/queues/", "/topic//queue/"],
    "/topic/": ["/events/", "/", "", "/queue//topic/"],
    "/topic-store/": ["/store/", "/events-store/"],
  };
  for (const [standard, others] of Object.entries(spellings)) {
    await client.subscribe(`${others[0]}${name}.a+#`, { id: standard });
    for (const prefix of [standard, ...others]) {
      await client.send(`${prefix}${name}/a+#`, prefix);
      const { headers, text } = await client.message();
      assert.deepEqual([headers.destination, headers.subscription, text], [`${standard}${name}/a+#`, standard, prefix]);
    }
  }
});

wireTest("a name with no prefix has the default pattern", async ({ start, name }) => {
  for (const [defaultPattern, prefix] of [
    ["queues", "/queue/"],
    ["store", "/topic-store/"],
  ] as const) {
    const client = await (await start({ defaultPattern })).connect();
    await client.subscribe(`/Topic/${name}`);
    await client.send(`Topic.${name}`, "x");
    assert.equal((await client.message()).headers.destination, `${prefix}Topic/${name}`);
  }
  const client = await (await start({ defaultPattern: "none" })).connect();
  client.write("SEND", { destination: name });
  await client.error("invalid destination");
});

wireTest("* is one segment and > is one or more", async ({ start, name }) => {
  const client = await (await start()).connect();
  const expected = { "*": ["a", "end"], ">": ["a", "a/b", "a/b/c", "end"], "a/>": ["a/b", "a/b/c"], "*/b": ["a/b"] };
  await Promise.all(Object.keys(expected).map((id) => client.subscribe(`/topic/${name}/${id}`, { id })));
  await client.send(`/topic/${name}`, "bare");
  for (const rest of ["a", "a/b", "a/b/c", "end"]) await client.send(`/topic/${name}/${rest}`, rest);
  const messages = await client.messages(9);
  for (const [id, bodies] of Object.entries(expected))
    assert.deepEqual(texts(messages.filter(({ headers }) => headers.subscription === id)), bodies);
  for (const { headers, text } of messages) assert.equal(headers.destination, `/topic/${name}/${text}`);
});

sessionTest("bad destinations are refused with the cause", async ({ start }) => {
  const server = await start();
  const both: [string | undefined, RegExp][] = [
    [undefined, /needs a destination/],
    ...["", "/", "/queue/", "/reply/"].map((text): [string, RegExp] => [text, /empty/]),
    ...["/queue/a//b", "/queue/a.", "/topic/.a", "/queue//a"].map((text): [string, RegExp] => [text, /empty segment/]),
    ...["/queue/a b", "/queue/a\tb", "/topic/a\x7f", "/queue/a\\cb", "/queue/a;b", "/topic/a\\nb"].map(
      (text): [string, RegExp] => [text, /cannot hold/],
    ),
    ...["/queue/*", "/topic-store/>", "/topic/a*", "/topic/>/a"].map((text): [string, RegExp] => [text, /"\*"/]),
    [" /queue/a", /space after/],
    ["/exchange/e/k", /use \/topic\//],
    ["/amq/queue/a", /use \/queue\//],
    ["/temp-queue/a", /\/reply\//],
    ["/temp-topic/a", /\/reply\//],
  ];
  const cases = [
    ...both.flatMap((each) => [
      ["SEND", ...each],
      ["SUBSCRIBE", ...each],
    ]),
    ["SEND", "/topic/*", /wildcards/],
    ["SEND", "/reply/r", /stompgate-responder:true/],
  ];
  for (const [command, destination, cause] of cases as [string, string | undefined, RegExp][]) {
    const client = await server.connect();
    client.write(command, destination === undefined ? { id: "0" } : { id: "0", destination });
    assert.match((await client.error("invalid destination")).text, cause);
  }
  for (const destination of ["/command/a", "/commands/a", "/query/a", "/queries/a"]) {
    const client = await server.connect();
    client.write("SUBSCRIBE", { id: "0", destination });
    await client.error("cannot subscribe to RPC destinations");
  }
});

wireTest("with echoDestination a MESSAGE follows its subscriber's spelling", async ({ start, name }) => {
  const client = await (await start({ echoDestination: true })).connect();
  const shown = {
    [`/events/${name}.b`]: `/events/${name}.b`,
    [`/topic/${name}.*`]: `/topic/${name}.b`,
    [`/topic/${name}/>`]: `/topic/${name}/b`,
  };
  await Promise.all(Object.keys(shown).map((id) => client.subscribe(id, { id })));
  await client.send(`/topic/${name}/b`, "x");
  assert.deepEqual(
    Object.fromEntries((await client.messages(3)).map(({ headers }) => [headers.subscription, headers.destination])),
    shown,
  );
});
