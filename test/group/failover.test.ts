import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import { commandOn } from "../soak/runtimes.ts";
import { eventually } from "../support/eventually.ts";
import { freePort } from "../support/ports.ts";
import { PASSWORD } from "../support/postgres.ts";
import { individual, queuesFileOf } from "../support/queues.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { StompClient } from "../support/stomp-client.ts";
import { texts } from "../support/wire.ts";
import { lacksNamespaces } from "./jepsen/launch.ts";
import {
  assertNoReceipt,
  bodiesIn,
  groupOn,
  needsPostgres,
  releaseWith,
  sendTo,
  sharePostgres,
  stompgate,
} from "./support.ts";

const postgres = sharePostgres();
const RUNTIMES = ["bun", "deno", ...(process.env.OTHER_NODES?.split(",") ?? [])];

for (const runtime of RUNTIMES) {
  test(`${runtime}: every feature survives the loss of the active server's machine`, needsPostgres, async (t) => {
    const command = commandOn(t, runtime);
    const group = groupOn(t, (await postgres()).url(), { STOMPGATE_PROFILE: "activemq" });
    const first = await group.active({}, command);
    const second = await group.standby({}, command);
    const large = randomBytes(5 * 1024 * 1024);
    const durable = { "activemq.subscriptionName": "news" };

    const reader = await first.connect({ "client-id": "reader" });
    await reader.subscribe("/topic/news", durable);
    await reader.call("DISCONNECT");
    const client = await first.connect();
    for (const body of ["acknowledged", "held", "low"])
      await client.send("/queue/q", body, { "stompgate-dedup-id": body });
    await client.subscribe("/queue/q", { ...individual, "stompgate-prefetch": 1 });
    await client.ack(await client.message());
    await client.message();
    await client.send("/queue/q", "high", { "stompgate-priority": 9 });
    await client.send("/queue/q", "next year", { "stompgate-delay": 3e7 });
    await client.send("/queue/large", large);
    await client.send("/topic-store/log", "stored");
    for (const transaction of ["kept", "open"]) {
      await client.call("BEGIN", { transaction });
      await client.send("/topic/news", transaction, { transaction });
    }
    await client.call("COMMIT", { transaction: "kept" });
    await first.destroy();

    const next = await (await second.active()).connect({ "client-id": "reader" });
    const take = async (destination: string, count: number, headers = {}) => {
      await next.subscribe(destination, { id: destination, ...headers });
      return next.messages(count);
    };
    await next.send("/queue/q", "a second time", { "stompgate-dedup-id": "acknowledged" });
    assert.equal(await second.queued("q"), 4);
    const queued = await take("/queue/q", 3);
    assert.deepEqual(texts(queued), ["high", "held", "low"]);
    assert.equal(queued[1].headers.redelivered, "true");
    assert.ok((await take("/queue/large", 1))[0].body.equals(large));
    await next.send("/topic-store/log", "after");
    await next.send("/topic/news", "after");
    assert.deepEqual(texts(await take("/topic-store/log", 2, { "start-from": "first" })), ["stored", "after"]);
    assert.deepEqual(texts(await take("/topic/news", 2, durable)), ["kept", "after"]);
  });
}

test("a standby opens only its admin port, and tells of the group", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  const active = await group.active();
  const standby = await group.standby();
  await assert.rejects(StompClient.open(standby.stompPort), /ECONNREFUSED/);
  assert.deepEqual([await standby.status("/health"), await standby.status("/ready")], [200, 503]);

  const { paths } = JSON.parse(await (await fetch(`${standby.admin}/api/openapi.json`)).text());
  const answered: string[] = [];
  for (const [path, methods] of Object.entries<object>(paths).filter(([path]) => path.startsWith("/api/")))
    for (const method of Object.keys(methods)) {
      const answer = await fetch(standby.admin + path.replaceAll(/\{\w+\}/g, "queues"), { method });
      if (answer.status !== 503) answered.push(path);
      else assert.match(await answer.text(), new RegExp(`is a standby. The active one is .*:${active.stompPort}`));
    }
  assert.deepEqual(answered.sort(), [
    "/api/openapi.json",
    "/api/overview",
    "/api/settings",
    "/api/stomp/compatibility",
    "/api/stomp/warnings",
  ]);

  await eventually(async () => (await active.group()).members.some(({ role }) => role === "standby"));
  const { term } = await active.group();
  const status = await stompgate(t, ["status", "--admin-url", standby.admin]);
  assert.deepEqual([status.code, status.stderr], [1, "stompgate: the server is not ready: it is a standby\n"]);
  for (const line of [`Term +${term}`, "Role +standby", "Journal +\\d", "Queued +unavailable"])
    assert.match(status.stdout, new RegExp(`^${line}`, "m"));
  assert.match(status.stdout, new RegExp(`:${active.stompPort} +active +0`));
  assert.match(status.stdout, new RegExp(`:${standby.stompPort} \\(this one\\) +standby +\\d`));

  for (const [member, isActive] of [
    [active, 1],
    [standby, 0],
  ] as const) {
    const metrics = await (await fetch(`${member.admin}/metrics`)).text();
    const figures = {
      group_active: isActive,
      group_standbys: 1,
      journal_up: 1,
      group_set_aside_folders: 0,
      journal_bytes: "[1-9]\\d+",
    };
    for (const [name, value] of Object.entries(figures))
      assert.match(metrics, new RegExp(`^kubemq_stomp_${name}\\{group="broker/${group.schema}"\\} ${value}$`, "m"));
    const rows = [...metrics.matchAll(/^# HELP (kubemq_stomp_(?:group|journal)_\w+) (.*)$/gm)];
    assert.deepEqual(
      readFileSync("docs/failover.md", "utf8").match(/^\| `kubemq_stomp_.*$/gm),
      rows.map(([, name, help]) => `| \`${name}\` | ${help} |`),
    );
    const shown = [
      metrics,
      member.log,
      await (await fetch(`${member.admin}/api/settings`)).text(),
      status.stdout,
    ].join();
    assert.ok(!shown.includes(PASSWORD.slice(0, 6)), "the URL is a secret");
    assert.match(member.log, /PostgreSQL has no synchronous replica/);
  }
});

test("SIGTERM hands over with no wait for the lease, whatever a client does", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url(), { STOMPGATE_LEASE_SECONDS: "600" });
  const [first, second] = [await group.active(), await group.standby()];
  const client = await first.connect();
  await client.send("/queue/q", "held");
  await client.subscribe("/queue/q", individual);
  await client.message();
  client.socket.pause();
  assert.equal(await first.stop("SIGTERM"), 0);
  assert.deepEqual(await bodiesIn(await second.active()), ["held"]);
  assert.doesNotMatch(first.log, /"error"/);
  await eventually(async () => (await second.group()).members.length === 1);
});

test("a server that was frozen past its lease gives no RECEIPT, and stands by", needsPostgres, async (t) => {
  const wsPort = await freePort();
  const group = groupOn(t, (await postgres()).url());
  // It freezes in the middle of a frame, so that on waking it goes on with that before any timer can ring.
  const freeze = 'if (send.message.channel === "freeze") process.kill(process.pid, "SIGSTOP"); $&';
  const freezing = releaseWith(t, "src/embedded/embedded-broker.ts", "return this.#intake.send(send);", freeze);
  const [first, second] = [await group.active({ STOMPGATE_WS_PORT: String(wsPort) }, freezing), await group.standby()];
  const [toTopic, toQueue] = [await first.connect(), await first.connect()];
  const tail = await fetch(`${first.admin}/api/channels/events/news/tail`);
  toTopic.write("SEND", { destination: "/topic/freeze", receipt: 1 });
  await sendTo(await second.active(), "to the second");
  toTopic.write("SEND", { destination: "/topic/news", receipt: 2 });
  toQueue.write("SEND", { destination: "/queue/q", receipt: 1 }, "to the first");
  first.run.child.kill("SIGCONT");
  await Promise.all([toTopic, toQueue].map(assertNoReceipt));
  assert.match(await tail.text(), /no longer serves/);
  await first.level();
  await assert.rejects(StompClient.open(first.stompPort), /ECONNREFUSED/);

  await second.destroy();
  assert.deepEqual(await bodiesIn(await first.active()), ["to the second"]);
  const socket = new WebSocket(`ws://127.0.0.1:${wsPort}/ws`, "v12.stomp");
  socket.onopen = () => socket.send("CONNECT\naccept-version:1.2\n\n\0");
  assert.match(await new Promise((resolve) => (socket.onmessage = ({ data }) => resolve(data))), /^CONNECTED/);
  socket.close();
  assert.deepEqual(first.subfolders(), []);
});

test("a takeover by a server whose date is wrong expires nothing, and ends no delay", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url(), { STOMPGATE_FOREIGN_HEADERS: "true" });
  const command = [process.execPath, "--preload", resolve("test/group/wrong-date.ts"), stompgateCommand[1]];
  const first = await group.active({ WRONG_DATE_MS: "-9e8" }, command);
  const second = await group.standby({ WRONG_DATE_MS: "9e8" }, command);
  const client = await first.connect();
  await client.send("/queue/q", "lives for an hour", { expiration: 3_600_000 });
  await client.send("/queue/q", "waits for an hour", { "stompgate-delay": 3_600_000 });
  await client.send("/queue/q", "waits for a moment", { "stompgate-delay": 1000 });
  await first.destroy();
  const next = await (await second.active()).connect();
  await next.subscribe("/queue/q");
  assert.deepEqual(texts(await next.messages(2)), ["lives for an hour", "waits for a moment"]);
  await eventually(async () => (await second.queued("q")) === 1);
  assert.deepEqual((await second.channels("queues", "q"))[0].delayed, 1);
});

test("a standby takes over with the files that it last reloaded", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  const file = queuesFileOf(t, []);
  const [first, second] = [await group.active(), await group.standby({ STOMPGATE_QUEUES_FILE: file })];
  writeFileSync(file, JSON.stringify([{ queue: "q", maxLength: 1 }]));
  second.run.child.kill("SIGHUP");
  await second.run.printed(/Reloaded/);
  writeFileSync(file, "half written");
  await sendTo(first, "one");
  await first.stop("SIGTERM");
  await assert.rejects(sendTo(await second.active(), "two"), /queue full/);
});

test("of servers that start together on an empty journal, one becomes active", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  const members = await Promise.all([group.start(), group.start(), group.start()]);
  const ready = async () => Promise.all(members.map((each) => each.status("/ready")));
  await eventually(async () => (await ready()).includes(200));
  const active = members[(await ready()).indexOf(200)];
  await Promise.all(members.map((each) => (each === active ? each.active() : each.level())));
  assert.deepEqual(
    members.flatMap((each) => (each === active ? [] : each.subfolders())),
    [],
  );
});

test(
  "the largest transaction that the defaults allow is journaled, and one past the limit is refused",
  needsPostgres,
  async (t) => {
    const limits = { STOMPGATE_MAX_TRANSACTION_BYTES: "300000000", STOMPGATE_LEASE_SECONDS: "20" };
    const group = groupOn(t, (await postgres()).url(), { STOMPGATE_TRANSACTIONS: "true", ...limits });
    const [first, second] = [await group.active(), await group.standby()];
    const body = randomBytes(1 << 20);
    const commit = async (count: number) => {
      const client = await first.connect();
      await client.call("BEGIN", { transaction: "t" });
      for (let sent = 0; sent < count; sent++) await client.send("/queue/q", body, { transaction: "t" });
      await client.call("COMMIT", { transaction: "t" });
    };
    await assert.rejects(commit(201), /a commit may change 209715200 bytes at most/);
    await commit(64);
    assert.doesNotMatch(first.log, /Stepped down/);
    await first.stop("SIGTERM");
    assert.equal(await (await second.active()).queued("q"), 64);
  },
);

test("an active server whose disk is filling hands over to one that has room", {
  ...needsPostgres,
  skip: lacksNamespaces,
}, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  const onSmallDisk = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs -o size=64m small "$STOMPGATE_DATA_DIR" && exec "$@"',
    "-",
  ];
  const first = await group.active({}, [...onSmallDisk, ...stompgateCommand]);
  await sendTo(first, "before");
  writeFileSync(`/proc/${first.run.child.pid}/root${first.folder}/filler`, Buffer.alloc(44 << 20));
  await sendTo(first, "with no standby");
  const second = await group.active();
  await first.level();
  assert.match(first.log, /stompgate.db: the disk is nearly full/);
  assert.deepEqual(await bodiesIn(second), ["before", "with no standby"]);
  await second.stop("SIGTERM");
  await first.active();
});

test(
  "an operator's action is in the next active server's audit trail, though its own is gone",
  needsPostgres,
  async (t) => {
    const group = groupOn(t, (await postgres()).url());
    const first = await group.active();
    const second = await group.standby();
    assert.equal((await fetch(`${first.admin}/api/channels/queues/q/pause`, { method: "POST" })).status, 200);
    await first.destroy();
    await second.active();
    assert.match(await (await fetch(`${second.admin}/api/audit`)).text(), /"operator.pause"/);
  },
);
