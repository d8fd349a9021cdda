// Under each abuse, the server's peak resident memory stays within its budget plus BASE, and a good client is served.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { KIB, MIB, range } from "../faults/support.ts";
import { ServerProcess, startWorkload } from "../faults/targets.ts";
import { eventually } from "../support/eventually.ts";
import { frame, StompClient } from "../support/stomp-client.ts";
import { commandOn, LONG, RUNTIMES, sizeFrom } from "./runtimes.ts";

const BUDGET = sizeFrom("SOAK_BUDGET_MIB", 1024) * MIB;
const BASE = 600 * MIB;
/** Reading the largest bodies back may take more, and must only stay inside the container. */
const CONTAINER_PEAK = 450_000_000;
const LARGEST_BODY = 100 * MIB;
const LARGE_HEAD = `SEND\ndestination:/queue/large\nreceipt:large\ncontent-length:${LARGEST_BODY}\n\n`;
const MEGABYTE = Buffer.alloc(MIB, "x");

async function crowd(server: ServerProcess, count: number, act: (client: StompClient, index: number) => unknown) {
  const clients: StompClient[] = [];
  while (clients.length < count) {
    const group = await Promise.all(range(Math.min(100, count - clients.length)).map(() => server.connect()));
    await Promise.all(group.map((client, index) => act(client, clients.length + index)));
    clients.push(...group);
  }
  return clients;
}

/** Writes as fast as the server reads, until the server has had enough. */
async function pour({ socket }: StompClient, times: number, piece: (index: number) => Buffer) {
  for (let index = 0; index < times && socket.writable; index++)
    await new Promise((resolve) => socket.write(piece(index), resolve));
}

/** Each client has a RECEIPT, or has been told that it was too much. Gives how many have the first. */
async function countServed(clients: StompClient[]) {
  await eventually(() => clients.every(({ frames }) => frames.length > 0), "an answer to each", 120_000);
  const answers = clients.map(({ frames }) => frames[0]);
  for (const { command, headers } of answers) assert.ok(command === "RECEIPT" || headers.message === "limit exceeded");
  return answers.filter(({ command }) => command === "RECEIPT").length;
}

async function neverRead(server: ServerProcess, connections: number, subscriptions: number, bodyBytes: number) {
  await crowd(server, connections, async (client) => {
    for (const id of range(subscriptions)) client.write("SUBSCRIBE", { id, destination: "/topic/flood" });
    await client.sync();
    client.socket.pause();
  });
  const publisher = await server.connect();
  const burst = Buffer.concat(
    range(MIB / bodyBytes).map(() => frame("SEND", { destination: "/topic/flood" }, "x".repeat(bodyBytes))),
  );
  await pour(publisher, 50, () => burst);
  await publisher.sync();
}

async function useMillionNames(server: ServerProcess, prefix: string) {
  const client = await server.connect();
  const sends = (thousand: number) =>
    Buffer.concat(range(1000).map((index) => frame("SEND", { destination: `${prefix}/${thousand}/${index}` }, "x")));
  await pour(client, 1000, sends);
  await client.sync();
}

/** An abuse may return a remark for the report. */
const ABUSES: Record<string, (server: ServerProcess) => Promise<unknown>> = {
  async "10,000 connections"(server) {
    const clients = await crowd(server, 10_000, (client) => client.subscribe("/topic/crowd"));
    await clients[0].send("/topic/crowd", "hello");
    await Promise.all(clients.map((client) => client.message()));
  },
  async "3,000 sockets that are reset as soon as they open"(server) {
    const before = server.descriptors();
    for (const _ of range(10)) {
      // A stopped server accepts them only after the reset.
      server.run.child.kill("SIGSTOP");
      await Promise.all(
        range(300).map(async () => (await StompClient.open(server.port as number)).socket.resetAndDestroy()),
      );
      server.run.child.kill("SIGCONT");
      (await server.connect()).destroy();
    }
    await eventually(() => server.descriptors() <= before, "the descriptors to be freed");
  },
  async "1,000 clients that send a byte a second"(server) {
    const clients = await crowd(server, 1000, (client, index) => client.raw(index % 2 ? LARGE_HEAD : "SEND\nslow:"));
    for (const _ of range(10)) {
      for (const client of clients) client.raw("x");
      await sleep(1000);
    }
  },
  async "100 that declare 100 MiB and stall"(server) {
    const clients = await crowd(server, 100, (client, index) => {
      client.raw(LARGE_HEAD);
      return pour(client, index % 2 ? BUDGET / MIB / 16 : 0, () => MEGABYTE);
    });
    await sleep(25_000);
    assert.equal(await countServed(clients), 0);
  },
  async "20 that really send 100 MiB"(server) {
    const clients = await crowd(server, 20, async (client) => {
      client.raw(LARGE_HEAD);
      await pour(client, LARGEST_BODY / MIB, () => MEGABYTE);
      client.raw("\0");
    });
    const served = await countServed(clients);
    assert.ok(served > 0 && (await server.queued("large")) >= served);
    return `${served} got a RECEIPT`;
  },
  "200 subscribers that never read": (server) => neverRead(server, 200, 1, 32 * KIB),
  "a connection with 10,000 subscriptions that never reads": (server) => neverRead(server, 1, 10_000, 32 * KIB),
  async "100 queue consumers that never read"(server) {
    await crowd(server, 100, async (client, index) => {
      await client.subscribe(`/queue/deaf/${index}`, { ack: "client" });
      client.socket.pause();
    });
    const producer = await server.connect();
    for (const index of range(400 + BUDGET / MIB)) await producer.send(`/queue/deaf/${index % 100}`, MEGABYTE);
  },
  "a million topics": (server) => useMillionNames(server, "/topic"),
  "a million queues": (server) => useMillionNames(server, "/queue"),
  async "a million subscriptions in turn"(server) {
    const client = await server.connect();
    const visit = (name: string) => [frame("SUBSCRIBE", { id: 0, destination: name }), frame("UNSUBSCRIBE", { id: 0 })];
    const prefixes = ["/topic", "/queue", "/topic-store"];
    await pour(client, 1000, (thousand) =>
      Buffer.concat(range(1000).flatMap((index) => visit(`${prefixes[index % 3]}/${thousand}/${index}`))),
    );
    await client.sync();
  },
};

/** Each client is served, or is told that it was too much. Gives how many are served. */
async function countSyncing(clients: StompClient[]) {
  const synced = (client: StompClient) =>
    client.frames.some(({ command, headers }) => command === "ERROR" || headers["receipt-id"] === "end");
  for (const client of clients) client.write("UNSUBSCRIBE", { id: "none", receipt: "end" });
  await eventually(() => clients.every(synced), "an answer to each", 120_000);
  const errors = clients.flatMap(({ frames }) => frames.filter(({ command }) => command === "ERROR"));
  for (const { headers } of errors) assert.equal(headers.message, "limit exceeded");
  return clients.length - errors.length;
}

/** With the budget that a container of 512 MiB gets by default. */
const IN_A_CONTAINER: typeof ABUSES = {
  async "three sends of 100 MiB at once"(server) {
    const clients = await crowd(server, 3, () => {});
    const send = async (client: StompClient) => {
      client.raw(LARGE_HEAD);
      await pour(client, 100, () => MEGABYTE);
      if (client.socket.writable) client.raw("\0");
    };
    await Promise.all(clients.map(send));
    const served = await countServed(clients);
    assert.ok(served > 0);
    return `${served} served`;
  },
  async "three sends of 100 MiB in turn, which are then consumed"(server) {
    const client = await server.connect();
    for (const _ of range(3)) await client.send("/queue/large", Buffer.alloc(LARGEST_BODY, "x"));
    assert.ok(server.memory("VmHWM") <= CONTAINER_PEAK, `the sends took ${server.memory("VmHWM") / MIB} MiB`);
    await client.subscribe("/queue/large", { ack: "client", "stompgate-prefetch": 1 });
    for (const _ of range(3)) await client.ack(await client.message());
  },
  async "30 stalled readers, each of its own topic and queue"(server) {
    await crowd(server, 30, async (client, index) => {
      for (const id of ["/topic", "/queue"]) await client.subscribe(`${id}/deaf/${index}`, { id, ack: "client" });
      client.socket.pause();
    });
    const producer = await server.connect();
    for (const index of range(900))
      for (const prefix of ["/topic", "/queue"]) await producer.send(`${prefix}/deaf/${index % 30}`, MEGABYTE);
  },
  async "a transaction of 5,000 sends to 1,000 durable subscriptions"(server) {
    const client = await server.connect({ "client-id": "many" });
    for (const id of range(1000)) {
      client.write("SUBSCRIBE", { id, destination: "/topic/wide", "activemq.subscriptionName": id });
      client.write("UNSUBSCRIBE", { id });
    }
    const transact = (count: number) => {
      client.write("BEGIN", { transaction: "t" });
      for (const _ of range(count))
        client.write("SEND", { destination: "/topic/wide", transaction: "t" }, "0123456789");
    };
    transact(60);
    await client.call("COMMIT", { transaction: "t" });
    transact(5000);
    await client.error("limit exceeded");
  },
  async "120 wildcard workers on 5,000 queues"(server) {
    const producer = await server.connect();
    for (const index of range(5000)) producer.write("SEND", { destination: `/queue/many.${index}` }, "x");
    await producer.sync();
    const workers = await crowd(server, 120, (client) =>
      client.write("SUBSCRIBE", { id: 0, destination: "/queue/many.>", ack: "client", "stompgate-prefetch": 1 }),
    );
    return `${await countSyncing(workers)} served`;
  },
  async "5 connections with 10,000 queue subscriptions each"(server) {
    const clients = await crowd(server, 5, (client, index) => {
      for (const id of range(10_000)) client.write("SUBSCRIBE", { id, destination: `/queue/own.${index}.${id}` });
    });
    return `${await countSyncing(clients)} served`;
  },
};

async function withstand(t: TestContext, runtime: string, name: string) {
  const [abuse, budget, bound] =
    name in ABUSES
      ? [ABUSES[name], BUDGET, BUDGET + BASE]
      : [IN_A_CONTAINER[name], 128 * MIB, /consumed/.test(name) ? 512 * MIB : CONTAINER_PEAK];
  const server = await new ServerProcess(t, commandOn(t, runtime), {
    STOMPGATE_MAX_BUFFERED_BYTES: String(budget),
    ...(name in IN_A_CONTAINER && /wildcard|transaction/.test(name) && { STOMPGATE_PROFILE: "activemq" }),
    CONNECTORS_STOMP_MAX_CONNECTIONS: "0",
  }).start();
  const workload = startWorkload(t, server, { pauseMs: 100, queuesOnly: true });
  await workload.progress();
  const remark = await abuse(server);
  await workload.progress();
  const peak = server.memory("VmHWM");
  const checker = await workload.drain();
  console.log(
    `${runtime}, ${name}: peak ${Math.round(peak / MIB)} MiB, ${checker.counts.confirmed} good sends`,
    remark ?? "",
  );
  checker.assertClean();
  assert.deepEqual([...workload.errors], []);
  assert.ok(peak <= bound, `the peak was ${Math.round(peak / MIB)} MiB`);
}

for (const runtime of RUNTIMES)
  for (const name of Object.keys({ ...ABUSES, ...IN_A_CONTAINER }))
    test(`${runtime}: ${name}`, LONG, (t) => withstand(t, runtime, name));
