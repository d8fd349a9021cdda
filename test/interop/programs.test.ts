// Ordinary programs, each under the profile that it was written for. PROGRAMS_ON=peers runs them on the real brokers.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Client, type IMessage } from "@stomp/stompjs";
import { eventually } from "../support/eventually.ts";
import { cleanUp } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { skipWithout } from "../support/tools.ts";
import { runProgram } from "./clients/back-ends.ts";
import { type Buildable, build, java, maven, missingFor, pythonVenv } from "./clients/libraries.ts";
import { GUEST, type Ports, type Profile, startPeer, startStandIn, wholeFile } from "./peers/brokers.ts";

const FOLDER = "test/interop/programs";
const PYTHON: Buildable = { folder: FOLDER, ...pythonVenv };
const SPRING: Buildable = { folder: `${FOLDER}/spring`, ...maven };
const NODE: Buildable = {
  folder: `${FOLDER}/rx-stomp`,
  build: [["npm", "install", "--silent", "--no-audit", "--no-package-lock"]],
};
const ON_PEERS = process.env.PROGRAMS_ON === "peers";

const file = wholeFile();
const servers: Partial<Record<Profile, Promise<Ports>>> = {};
const builds = new Map<Buildable, Promise<void>>();
const missing = new Map([PYTHON, SPRING, NODE].map((program) => [program, missingFor(program)]));

function testOn(profile: Profile, program: Buildable, title: string, body: (t: TestContext, ports: Ports) => unknown) {
  const lack = skipWithout(!missing.get(program), ` (needs \`${missing.get(program)}\` to work)`);
  test(`${title}, as on ${profile}${lack || ""}`, { skip: Boolean(lack), timeout: 600_000 }, async (t) => {
    if (!builds.has(program)) builds.set(program, build(program));
    await builds.get(program);
    servers[profile] ??= (ON_PEERS ? startPeer : startStandIn)(file, profile);
    await body(t, await servers[profile]);
  });
}

/** The programs mark their results with "> ", to set them apart from their libraries' logs. */
function run(t: TestContext, command: string[], folder: string, env: Record<string, string>) {
  const program = runProgram(t, command, folder, env);
  const limit = setTimeout(() => program.child.kill("SIGKILL"), 60_000);
  program.exited.finally(() => clearTimeout(limit));
  const results = () => program.output.stdout.match(/(?<=^> ).*/gm) ?? [];
  const finished = async () => {
    assert.equal(await program.exited, 0, program.output.stdout + program.output.stderr);
    return results();
  };
  return { ...program, results, finished };
}

function python(t: TestContext, folder: string, args: string[], { stomp }: Ports, env = {}) {
  return run(t, ["../.venv/bin/python", ...args], `${FOLDER}/${folder}`, { STOMP_PORT: `${stomp}`, ...env });
}

async function subscriber(t: TestContext, { stomp }: Ports, destination: string) {
  const client = await StompClient.connect(stomp, GUEST);
  cleanUp(t, () => client.destroy());
  await client.subscribe(destination);
  return client;
}

testOn("activemq", PYTHON, "FastStream publishes a batch, answers each message and refuses one", async (t, ports) => {
  const results = await python(t, "faststream", ["orders.py"], ports).finished();
  assert.deepEqual(results.sort(), ["jam costs 6", "oil costs 9", "refused air", "rye costs 12", "tea costs 3"]);
});

function django(t: TestContext, ports: Ports) {
  const manage = (args: string[], env = {}) =>
    python(t, "django", ["-m", "django", ...args, "--settings=settings"], ports, env);
  return {
    order: (destination: string, ...baskets: string[]) => manage(["order", destination, ...baskets]).finished(),
    async consume(destination: string, env = {}) {
      const consumer = manage(["pubsub", destination, "shop.consumers.take_order"], env);
      // It connects once or twice to declare queues before it does so to listen.
      await consumer.printed(/Starting listener\.\.\.\n.*\nConnected\n/);
      return {
        async until(last: string) {
          await consumer.printed(new RegExp(`^> \\w+ ${last}\n`, "m"));
          return consumer.results();
        },
        async stop() {
          consumer.child.kill("SIGTERM");
          await consumer.printed(/Gracefully shutdown/);
          // Its listening loop would connect again.
          consumer.child.kill("SIGKILL");
          await consumer.exited;
        },
      };
    },
  };
}

for (const profile of ["activemq", "rabbitmq"] as const) {
  testOn(profile, PYTHON, "django-stomp commits one transaction and aborts another", async (t, ports) => {
    const { order, consume } = django(t, ports);
    assert.deepEqual(await order("/queue/baskets", "tea,jam", "oil,unicorn", "rye"), ["no unicorns"]);
    assert.deepEqual(await (await consume("/queue/baskets")).until("rye"), ["took tea", "took jam", "took rye"]);
  });

  testOn(profile, PYTHON, "django-stomp's consumers of a virtual topic each get everything", async (t, ports) => {
    const { order, consume } = django(t, ports);
    const join = (name: string) => consume(`Consumer.${name}.VirtualTopic.sales`);
    const [billing, away] = await Promise.all([join("billing"), join("shipping")]);
    await away.stop();
    await order("/topic/VirtualTopic.sales", "tea,jam");
    assert.deepEqual(await billing.until("jam"), ["took tea", "took jam"]);
    assert.deepEqual(await (await join("shipping")).until("jam"), ["took tea", "took jam"]);
  });

  testOn(profile, PYTHON, "django-stomp's durable subscription collects while it is away", async (t, ports) => {
    const { order, consume } = django(t, ports);
    const attach = () => consume("/topic/news", { DURABLE_NAME: "auditor" });
    const first = await attach();
    await order("/topic/news", "tea");
    assert.deepEqual(await first.until("tea"), ["took tea"]);
    await first.stop();
    await order("/topic/news", "jam,oil");
    assert.deepEqual(await (await attach()).until("oil"), ["took jam", "took oil"]);
  });

  testOn(profile, PYTHON, "django-stomp's NACK sends a message to the dead-letter queue", async (t, ports) => {
    const { order, consume } = django(t, ports);
    const consumer = await consume("/queue/fruit");
    await order("/queue/fruit", "bad-plum,pear");
    assert.deepEqual(await consumer.until("pear"), ["refused bad-plum", "took pear"]);
    const dead = await subscriber(t, ports, profile === "rabbitmq" ? "/amq/queue/DLQ.fruit" : "/queue/ActiveMQ.DLQ");
    await dead.until(() => dead.frames.some(({ text }) => text === '{"item": "bad-plum"}'), "the dead letter");
  });

  testOn(profile, SPRING, "Spring's broker relay reaches each session of one user, and no other", async (t, ports) => {
    const command = [...java, "target/chat.jar", "--server.port=0", "--server.address=127.0.0.1"];
    const chat = run(t, command, SPRING.folder, { STOMP_PORT: `${ports.stomp}` });
    const [, port] = await chat.printed(/Tomcat started on port (\d+)/);
    await chat.printed(/BrokerAvailabilityEvent\[available=true/);
    const routes: Route[] = [
      ["queue", "/user/queue/inbox", {}],
      ["short-lived", "/user/queue/notes", { "auto-delete": "true", durable: "false", exclusive: "false" }],
    ];
    if (profile === "rabbitmq") routes.push(["exchange", "/user/exchange/amq.direct/inbox", {}]);
    const [ann, bob, bobsPhone] = await Promise.all(
      ["ann", "bob", "bob"].map((name) => browse(t, `ws://127.0.0.1:${port}/ws?${name}`, routes)),
    );

    for (const [route, destination] of routes) {
      ann.say(`/app/${route}/bob`, route);
      for (const session of [bob, bobsPhone]) assert.equal(await session.next(), `${destination} ann says ${route}`);
    }
    bob.say("/app/whoami", "");
    assert.equal(await bob.next(), "/user/queue/inbox bob");
    await bob.leave();
    ann.say("/app/queue/bob", "still there");
    assert.equal(await bobsPhone.next(), "/user/queue/inbox ann says still there");
    bobsPhone.say("/app/queue/ann", "yes");
    assert.equal(await ann.next(), "/user/queue/inbox bob says yes");
    // Spring repeats a DISCONNECT when the browser's socket ends, which races with the close after the first one.
    assert.doesNotMatch(chat.output.stdout, /ERROR(?!.*: Failed to forward DISCONNECT session=)/);
  });
}

type Route = [name: string, destination: string, headers: Record<string, string>];

/** A browser's session with the chat. */
async function browse(t: TestContext, brokerURL: string, routes: Route[]) {
  const heard: string[] = [];
  const hear = ({ headers, body }: IMessage) => heard.push(`${headers.destination} ${body}`);
  const client = new Client({ brokerURL, reconnectDelay: 0, onStompError: ({ body }) => heard.push(`error ${body}`) });
  cleanUp(t, () => client.deactivate({ force: true }));
  client.activate();
  await eventually(() => client.connected);
  const unconfirmed = new Set(routes.map(([name]) => name));
  for (const [receipt, destination, headers] of routes) {
    client.watchForReceipt(receipt, () => unconfirmed.delete(receipt));
    client.subscribe(destination, hear, { ...headers, receipt });
  }
  await eventually(() => unconfirmed.size === 0);
  return {
    say: (destination: string, body: string) => client.publish({ destination, body }),
    next: () => eventually(() => heard.length > 0).then(() => heard.shift()),
    leave: () => client.deactivate(),
  };
}

testOn("rabbitmq", NODE, "RxStompRPC gets each caller its own answers", async (t, { ws }) => {
  const program = run(t, ["node", "squares.mjs"], NODE.folder, { STOMP_URL: `ws://127.0.0.1:${ws}/ws` });
  assert.deepEqual(await program.finished(), ["1 4 9", "16 25 36"]);
});
