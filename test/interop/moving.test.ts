// Moves a real broker's installation and backlog to Stompgate, by the steps of the manual.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import process from "node:process";
import { type TestContext, test } from "node:test";
import { type Launch, RABBITMQ, start, withDefinitions } from "../../bench/servers.ts";
import { shell } from "../cli/support.ts";
import {
  as,
  binding,
  exchange,
  GUEST_IN_DEFAULT,
  inHost,
  merged,
  permission,
  policy,
  queue,
  user,
} from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { spawnServer } from "../support/process.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { StompClient, type TestFrame } from "../support/stomp-client.ts";
import { skipWithout } from "../support/tools.ts";
import { numbers, texts } from "../support/wire.ts";
import { PEERS, startPeer, startStandIn } from "./peers/brokers.ts";

const BACKLOG = 20_000;
const DURABLE = { id: "report", durable: "true", "auto-delete": "false" };
const needs = ({ missing }: { missing?: string }) => ({ skip: skipWithout(!missing, `${missing}`), timeout: 300_000 });

async function connect(t: TestContext, port: number, headers: Record<string, string>) {
  const client = await StompClient.connect(port, headers);
  cleanUp(t, () => client.destroy());
  return client;
}

async function fill(client: StompClient, destination: string, bodies: string[], headers = {}) {
  const all = { destination, persistent: "true", "correlation-id": "c", ...headers };
  for (const body of bodies.slice(0, -1)) client.write("SEND", all, body);
  await client.call("SEND", all, bodies.at(-1));
}

/** Takes messages until the last has come, and leaves out the repeats. */
async function takeThrough(client: StompClient, last: string) {
  const taken = new Map<string, TestFrame>();
  while (!taken.has(last)) {
    await client.until(() => client.frames.length > 0, "a message");
    for (const frame of client.frames.splice(0)) if (!taken.has(frame.text)) taken.set(frame.text, frame);
  }
  return [...taken.values()];
}

test(
  "an installation moves from RabbitMQ: export, start, shovel with a kill, and the same workers",
  needs(RABBITMQ),
  async (t) => {
    const team = (name: string, parts: Record<string, object[]>) => ({
      users: [user(name)],
      ...inHost(name, { permissions: [permission(name, ""), permission("mover", "")], ...parts }),
    });
    const installed = merged(
      GUEST_IN_DEFAULT,
      { users: [user("mover")] },
      team("shop", {
        exchanges: [exchange("orders", "topic"), exchange("dlx", "fanout")],
        queues: [
          queue("fulfil", { "x-queue-type": "quorum" }),
          queue("jobs", { "x-max-priority": 5 }),
          queue("parking"),
          queue("full", { "x-max-length": 1, "x-overflow": "reject-publish" }),
        ],
        bindings: [binding("orders", "fulfil", "order.*"), binding("dlx", "parking")],
        policies: [policy("^jobs$", { "dead-letter-exchange": "dlx" })],
      }),
      team("billing", { queues: [queue("jobs")] }),
    );
    let launched!: Launch;
    const rabbit = await start(RABBITMQ, (launch, folder) => {
      launched = withDefinitions(installed)(launch, folder);
      return launched;
    });
    cleanUp(t, rabbit.stop);
    const theirs = rabbit.target.port;
    const [shop, billing, away] = await Promise.all(
      ["shop", "billing", "shop"].map((name) => connect(t, theirs, as(name, name))),
    );
    await away.subscribe("/topic/sales.#", DURABLE);
    await away.call("DISCONNECT");
    await billing.subscribe("/topic/news");
    await fill(shop, "/exchange/orders/order.paid", numbers(BACKLOG));
    await fill(shop, "/amq/queue/jobs", ["pack"]);
    await fill(shop, "/topic/sales.eu", ["sale"]);
    await fill(billing, "/amq/queue/jobs", ["invoice"]);

    const file = join(temporaryFolder(t), "export.json");
    execFileSync(join(dirname(launched.command[0]), "rabbitmqctl"), ["export_definitions", file], {
      env: { ...process.env, ...launched.env },
    });
    const flags = [
      "--profile",
      "rabbitmq",
      "--definitions-file",
      file,
      "--host",
      "127.0.0.1",
      "--data-dir",
      temporaryFolder(t),
    ];
    const { ports } = await spawnServer(t, flags);
    const cli = shell(t);
    const shovel = (from: number, to: number) => [
      "shovel",
      "--definitions-file",
      file,
      "--quiet",
      "2",
      ...["--from", `mover:mover@127.0.0.1:${from}`, "--to", `mover:mover@127.0.0.1:${to}`],
    ];
    const depth = async () =>
      (await (await fetch(`http://127.0.0.1:${ports.admin}/api/channels/queues/shop:fulfil/count`)).json()).data.count;
    const killed = cli.start(...shovel(theirs, ports.stomp));
    await eventually(async () => (await depth()) > 0);
    killed.child.kill("SIGKILL");
    await killed.exited;
    assert.ok((await depth()) < BACKLOG);
    await cli.succeeds(...shovel(theirs, ports.stomp));

    const worker = async (port: number, name: string, destination: string, headers = {}) => {
      const client = await connect(t, port, as(name, name));
      await client.subscribe(destination, headers);
      return client;
    };
    const orders = await takeThrough(await worker(ports.stomp, "shop", "/amq/queue/fulfil"), `${BACKLOG}`);
    assert.deepEqual(texts(orders), numbers(BACKLOG));
    assert.deepEqual(
      [orders[0].headers.destination, orders[0].headers["correlation-id"]],
      ["/exchange/orders/order.paid", "c"],
    );
    assert.equal((await (await worker(ports.stomp, "billing", "/amq/queue/jobs")).message()).text, "invoice");
    assert.equal((await (await worker(ports.stomp, "shop", "/topic/sales.#", DURABLE)).message()).text, "sale");
    const packer = await worker(ports.stomp, "shop", "/amq/queue/jobs", { ack: "client-individual" });
    await packer.nack(await packer.message(), { requeue: "false" });
    assert.equal((await (await worker(ports.stomp, "shop", "/amq/queue/parking")).message()).text, "pack");

    // The way back, into a queue that RabbitMQ has with arguments of its own.
    await packer.call("UNSUBSCRIBE", { id: "0" });
    await fill(packer, "/amq/queue/jobs", numbers(3));
    assert.match(await cli.succeeds(...shovel(ports.stomp, theirs)), /^\/queue\/jobs in shop: 3\nMoved 3 /);
    assert.deepEqual(texts(await (await worker(theirs, "shop", "/amq/queue/jobs")).messages(3)), numbers(3));

    // RabbitMQ closes the connection for a full queue, and says nothing.
    for (const client of [shop, packer]) await fill(client, "/amq/queue/full", ["one"]);
    await fill(packer, "/amq/queue/jobs", ["other"]);
    const { code, stdout, stderr } = await cli.run(shovel(ports.stomp, theirs));
    assert.match(stderr, /\/queue\/full in shop: the target refused/);
    assert.deepEqual([code, stdout], [1, "/queue/jobs in shop: 1\nMoved 1 message\n"]);
  },
);

for (const profile of ["activemq", "artemis"] as const) {
  test(`a backlog moves from ${PEERS[profile].name}, and back`, needs(PEERS[profile]), async (t) => {
    const [theirs, ours] = [await startPeer(t, profile), await startStandIn(t, profile)];
    const shovel = (from: number, to: number) =>
      shell(t).succeeds(
        "shovel",
        "/queue/orders",
        "--quiet",
        "2",
        "--from",
        `127.0.0.1:${from}`,
        "--to",
        `127.0.0.1:${to}`,
      );
    const sender = await connect(t, theirs.stomp, { host: "/" });
    await sender.send("/queue/orders", Buffer.of(0, 1), { persistent: "true" });
    await fill(sender, "/queue/orders", numbers(2000), { persistent: "false", colour: "red" });
    assert.match(await shovel(theirs.stomp, ours.stomp), /Moved 2001 /);
    const seenAt = async (port: number, headers = {}) => {
      const worker = await connect(t, port, { host: "/" });
      await worker.subscribe("/queue/orders", headers);
      const [bytes, ...rest] = await worker.messages(2001);
      assert.deepEqual([[...bytes.body], texts(rest), rest[0].headers.colour], [[0, 1], numbers(2000), "red"]);
      return rest[0].headers["content-length"];
    };
    const length = await seenAt(ours.stomp, { browser: "true" });
    assert.match(await shovel(ours.stomp, theirs.stomp), /Moved 2001 /);
    assert.equal(await seenAt(theirs.stomp), length);
  });
}
