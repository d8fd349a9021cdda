// What follows from each profile's having its own broker's table, and no other's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { RESERVED_HEADERS } from "../../src/profiles/reading/tags.ts";
import { PROFILE_NAMES } from "../../src/profiles/settings.ts";
import { TABLES } from "../../src/profiles/tables.ts";
import { individual } from "../support/queues.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, ARTEMIS, allThatComes, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

const STAND_INS = ["activemq", "artemis", "rabbitmq"] as const;
const DELAYS = {
  kubemq: "x-delay",
  activemq: "AMQ_SCHEDULED_DELAY",
  artemis: "AMQ_SCHEDULED_DELAY",
  rabbitmq: "x-delay",
};
const RANKS = { activemq: "activemq.priority", rabbitmq: "x-priority" };
const NO_LOCALS = { activemq: "activemq.noLocal", artemis: "no-local" };

for (const profile of STAND_INS) {
  test(`${profile}: every SEND header that only other tables have is passed on, and reported`, async (t) => {
    const { server, client } = await standIn(t, { profile });
    const own = [...RESERVED_HEADERS, ...TABLES[profile].filter(({ on }) => on === "SEND").map(({ name }) => name)];
    const rows = Object.values(TABLES)
      .flat()
      .filter(({ on, name, examples }) => on === "SEND" && !own.includes(name) && examples.length > 0);
    assert.ok(rows.length > 8);
    for (const { name, examples } of rows)
      for (const value of examples) await client.send("/queue/q", `${name}:${value}`, { [name]: value });
    await client.subscribe("/queue/q");
    const got = await client.messages(rows.flatMap(({ examples }) => examples).length);
    assert.deepEqual(
      texts(got),
      rows.flatMap(({ name, examples }) => examples.map((value) => `${name}:${value}`)),
    );
    for (const { text, headers } of got) assert.equal(`${text.split(":")[0]}:${headers[text.split(":")[0]]}`, text);
    const expiry = server.monitor.compatibility
      .list()
      .find(({ name }) => name === (profile === "rabbitmq" ? "expires" : "expiration"));
    assert.deepEqual(
      [expiry?.outcome, expiry?.setting, expiry?.profiles],
      ["ignored", "STOMPGATE_FOREIGN_HEADERS=true", profile === "rabbitmq" ? ["activemq", "artemis"] : ["rabbitmq"]],
    );
  });

  test(`${profile}: STOMPGATE_FOREIGN_HEADERS turns all three headers on, or all off`, async (t) => {
    for (const [foreignHeaders, left] of [
      [true, []],
      [false, ["expires", "expiration", "delay"]],
    ] as const) {
      const { client, clock } = await standIn(t, { profile, foreignHeaders });
      for (const [name, value] of Object.entries({ expires: 1, expiration: 10, delay: 9000 }))
        await client.send("/queue/q", name, { [name]: value });
      clock.advance(100);
      await client.subscribe("/queue/q");
      assert.deepEqual(texts(await allThatComes(client)), left);
    }
  });

  test(`${profile}: CONNECTED names both servers, and KubeMQ's fixed limits do not apply`, async (t) => {
    const { client } = await standIn(t, { profile });
    const product = { activemq: "ActiveMQ", artemis: "ActiveMQ-Artemis", rabbitmq: "RabbitMQ" }[profile];
    assert.match(client.connected.headers.server, new RegExp(`^stompgate/[\\d.]+ \\(${product}/[\\d.]+\\)$`));
    const destination = `/queue/${"n".repeat(600)}`;
    const many = Object.fromEntries(numbers(90).map((n) => [`h${n}`, n === "1" ? "x".repeat(9000) : n]));
    await client.subscribe(destination);
    await client.send(destination, "", many);
    const { headers } = await client.message();
    assert.deepEqual([headers.h1.length, headers.h90], [9000, "90"]);
  });
}

for (const profile of PROFILE_NAMES) {
  for (const destination of ["/topic/t", "/queue/q"]) {
    test(`${profile}: a delay on ${destination} is kept, and spent once`, async (t) => {
      const { client, clock } = await standIn(t, { profile });
      await client.subscribe(destination);
      for (const name of [DELAYS[profile], "stompgate-delay"]) {
        await client.send(destination, "later", { [name]: 5000, own: "kept" });
        clock.advance(4999);
        assert.deepEqual(await allThatComes(client), []);
        clock.advance(1);
        const { "content-length": _, ...headers } = (await client.message()).headers;
        await client.send(destination, "sent on", headers);
        const again = await client.message();
        assert.deepEqual([again.text, again.headers.own], ["sent on", "kept"]);
      }
    });
  }
}

for (const [profile, header] of Object.entries(RANKS)) {
  test(`${profile}: a consumer gets only what those of a higher ${header} have no room for`, async (t) => {
    const { server, client: low } = await standIn(t, { profile });
    const high = await server.connect();
    await low.subscribe("/queue/q", individual);
    await high.subscribe("/queue/q", { ...individual, [header]: 5, "stompgate-prefetch": 4 });
    await sendAll(low, "/queue/q", numbers(6));
    assert.deepEqual([await bodies(high, 4), await bodies(low, 2)], [numbers(4), ["5", "6"]]);
  });
}

for (const [profile, header] of Object.entries(NO_LOCALS)) {
  wireTest(`${profile}: ${header} skips a connection's own events, and no other's`, async ({ start, name }) => {
    const server = await start({ profile });
    const [me, other] = [await server.connect(), await server.connect()];
    await me.subscribe(`/topic/${name}`, { [header]: "true" });
    await other.subscribe(`/topic/${name}`);
    await me.send(`/topic/${name}`, "mine");
    const { "content-length": _, ...headers } = (await other.message()).headers;
    assert.equal(headers["stompgate-sender"], undefined);
    await other.send(`/topic/${name}`, "theirs", headers);
    assert.equal((await me.message()).text, "theirs");
  });

  test(`${profile}: adding ${header} to a durable subscription keeps what it has collected`, async (t) => {
    const { server, client } = await standIn(t, { profile }, { "client-id": "me" });
    const named = { "activemq.subscriptionName": "s" };
    await client.subscribe("/topic/t", named);
    await client.call("UNSUBSCRIBE", { id: "0" });
    await client.send("/topic/t", "before");
    await client.subscribe("/topic/t", { ...named, [header]: "true" });
    await client.send("/topic/t", "mine");
    await (await server.connect()).send("/topic/t", "theirs");
    assert.deepEqual(await bodies(client, 2), ["before", "theirs"]);
  });
}

test("activemq: a name with :: is one name, and a sloppy SUBSCRIBE is served", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/topic/Order::Created", { "activemq.prefetchSize": -1, ack: "AUTO" });
  await client.subscribe("/topic/User::Created", { "activemq.exclusive": "" });
  for (const n of numbers(2)) await client.send("/topic/Order::Created", n);
  const seen = (await allThatComes(client)).map(({ text, headers }) => `${headers.destination} ${text}`);
  assert.deepEqual(seen, ["/topic/Order\\c\\cCreated 1", "/topic/Order\\c\\cCreated 2"]);
});

for (const [settings, queue, kept] of [
  [ACTIVEMQ, "/queue/ActiveMQ.DLQ", ["true"]],
  [ARTEMIS, "ExpiryQueue", ["false", "true"]],
] as const) {
  test(`${settings.profile}: which expired messages reach ${queue}`, async (t) => {
    const { client, clock } = await standIn(t, settings);
    for (const persistent of ["false", "true"])
      await client.send("/queue/q", persistent, { persistent, expires: clock.now() + 100 });
    clock.advance(200);
    await client.subscribe("/queue/q", { id: "q" });
    await client.subscribe(queue);
    const dead = await client.messages(kept.length);
    assert.deepEqual([texts(dead), dead[0].headers.destination, await allThatComes(client)], [kept, queue, []]);
  });
}

test("rabbitmq: a stream's offset is refused, and takes nothing from the queue", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await client.send("/queue/q", "kept");
  assert.match(
    await refusal(server, "not supported", "SUBSCRIBE", { destination: "/amq/queue/q", "x-stream-offset": "first" }),
    /topic-store/,
  );
  await client.subscribe("q");
  const { text, headers } = await client.message();
  assert.deepEqual([text, headers.destination, headers.redelivered], ["kept", "/queue/q", "false"]);
});

test("rabbitmq: priority acts up to x-max-priority, where a message with none is last", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await client.send("/queue/q", "none", { "x-max-priority": 10 });
  for (const priority of [1, 9, 10, 200]) await client.send("/queue/q", String(priority), { priority });
  await client.subscribe("/queue/q");
  assert.deepEqual(await bodies(client, 5), ["10", "200", "9", "1", "none"]);
});

test("rabbitmq: with x-message-ttl:0 only a waiting consumer gets a message, and a dead letter tells its story", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  const declared = {
    "x-message-ttl": 0,
    "x-queue-type": "quorum",
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "dead",
  };
  await client.subscribe("/queue/dead", { id: "dead" });
  await client.subscribe("/queue/q", { ...declared, ...individual, "prefetch-count": 1 });
  await client.send("/queue/q", "taken");
  await client.nack(await client.message());
  const again = await client.message();
  assert.deepEqual([again.text, again.headers["x-delivery-count"]], ["taken", "1"]);
  await client.send("/queue/q", "nobody is free");
  await client.ack(again);
  const { text, headers } = await client.message();
  assert.deepEqual(
    [text, headers["x-first-death-queue"], headers["x-first-death-reason"]],
    ["nobody is free", "q", "expired"],
  );
});

test("rabbitmq: a topic's named queue outlives its consumer exactly when auto-delete is false", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  for (const durable of ["true", "false"]) {
    for (const autoDelete of ["true", "false"]) {
      const headers = { "x-queue-name": `${durable}-${autoDelete}`, durable, "auto-delete": autoDelete };
      await client.subscribe("/topic/t", headers);
      await client.call("UNSUBSCRIBE", { id: "0" });
      await client.send("/topic/t", "meanwhile");
      await client.subscribe("/topic/t", headers);
      assert.equal((await allThatComes(client)).length, Number(autoDelete === "false"), JSON.stringify(headers));
      await client.call("UNSUBSCRIBE", { id: "0" });
    }
  }
});
