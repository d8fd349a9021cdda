// Nothing done in one virtual host can be seen in another: a host's clients see the same frames whether or not the
// clients of two other hosts do things under the same names meanwhile.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { randomFrom, range } from "../faults/support.ts";
import { binding, definitionsFileOf, exchange, inHost, merged, queue } from "../support/definitions.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer } from "../support/server.ts";
import type { StompClient } from "../support/stomp-client.ts";

// One name begins with another, and one holds what parts a channel's segments.
const HOSTS = ["/", "a", "a.q"];
const PARTS = {
  exchanges: [exchange("e", "topic"), exchange("dlx", "fanout")],
  queues: [queue("q", { "x-dead-letter-exchange": "dlx", "x-max-length": 3 }), queue("parked")],
  bindings: [binding("e", "q", "#"), binding("amq.topic", "q", "r.#"), binding("dlx", "parked")],
};
const NAMES = ["q", "r", "q.r", "parked", "dlq.r", "_stompgate.host.a.q", "_stompgate.host.a%2Eq.q"];
const WILDCARDS = {
  rabbitmq: ["#", "*", "_stompgate.#"],
  activemq: [">", "*", "dlq.>", "_stompgate.>", "_stompgate.host.a.>"],
};

interface Deed {
  host: string;
  client: number;
  command: string;
  headers: Record<string, string>;
  nth: number;
}

function draw(seed: number, profile: keyof typeof WILDCARDS): Deed[] {
  const { pick, chance, below } = randomFrom(seed);
  const prefixes = [
    "/queue/",
    "/queue/",
    "/topic/",
    "/topic-store/",
    profile === "rabbitmq" ? "/exchange/e/" : "/queue/",
  ];
  const some = (odds: number, headers: Record<string, string>) => (chance(odds) ? headers : {});
  const name = () => pick(chance(0.9) ? NAMES.slice(0, 5) : NAMES);
  const frames = {
    SEND: () => {
      const destination = pick(prefixes) + name();
      const ofQueue = destination.startsWith("/queue/") && some(0.3, { "stompgate-dedup-id": pick(["1", "2"]) });
      return {
        destination,
        ...ofQueue,
        ...some(0.2, { "reply-to": "/temp-queue/t" }),
        ...some(0.1, { "stompgate-delay": "500" }),
      };
    },
    SUBSCRIBE: () => ({
      destination: chance(0.3) ? pick(["/topic/", "/queue/"]) + pick(WILDCARDS[profile]) : pick(prefixes) + name(),
      ...{ ack: "client-individual", "start-from": "first" },
      ...some(0.3, { durable: "true", "auto-delete": "false", "activemq.subscriptionName": "s" }),
      ...some(0.2, { group: "g" }),
    }),
    respond: () => ({ destination: "/query/q", "stompgate-responder": "true" }),
    ask: () => ({ destination: "/query/q", "reply-to": "/reply/r" }),
    NACK: () => ({ "stompgate-requeue": "false" }),
    reply: () => ({}),
    ACK: () => ({}),
    DISCONNECT: () => ({}),
    wait: () => ({}),
  };
  const commands = [
    ...Object.keys(frames),
    "SEND",
    "SEND",
    "SEND",
    "SEND",
    "SUBSCRIBE",
    "SUBSCRIBE",
    "NACK",
  ] as (keyof typeof frames)[];
  return range(70).map(() => {
    const command = pick(commands);
    return {
      host: pick(HOSTS),
      client: below(2),
      command,
      headers: frames[command]() as Record<string, string>,
      nth: below(5),
    };
  });
}

/** Plays the deeds of the `active` hosts, and gives all that each host's clients saw. */
async function transcripts(t: TestContext, profile: keyof typeof WILDCARDS, deeds: Deed[], active: string[]) {
  const definitionsFile = definitionsFileOf(t, merged(...HOSTS.map((host) => inHost(host, PARTS))));
  const clock = new FakeClock();
  const server = await startTestServer(t, { profile, definitionsFile }, { clock });
  const clients = new Map<string, { client: StompClient; got: Record<string, string>[] }>();
  const seen = Object.fromEntries(HOSTS.map((host) => [host, [] as string[]]));
  for (const [at, { host, client: number, command, headers, nth }] of deeds.entries()) {
    const key = `${host} ${number}`;
    if (command === "wait") clock.advance(1000);
    else if (active.includes(host)) {
      if (!clients.has(key)) {
        const client = await server.connect({ host, "client-id": `c${number}` });
        await client.subscribe("/reply/r", { id: "replies" });
        clients.set(key, { client, got: [] });
      }
      const { client, got } = clients.get(key) as NonNullable<ReturnType<typeof clients.get>>;
      const earlier = got[nth % got.length] ?? {};
      const [verb, given] = {
        respond: ["SUBSCRIBE", { id: at }],
        SUBSCRIBE: ["SUBSCRIBE", { id: at }],
        ask: ["SEND", {}],
        reply: ["SEND", { destination: earlier["reply-to"] ?? "/queue/r" }],
      }[command as string] ?? [command, { id: earlier.ack ?? "none" }];
      await client
        .call(verb as string, { ...(given as object), ...headers }, verb === "SEND" ? `${host}#${at}` : "")
        .catch((error) => {
          seen[host].push(`${at} refused: ${error.message.split(":")[0]}`);
          clients.delete(key);
        });
      if (command === "DISCONNECT") clients.delete(key);
    }
    // After a few commits, and a round trip on each connection, all that the deed caused has arrived.
    for (const _ of range(6)) await server.broker.channels.create("commands", "barrier");
    for (const [each, { client, got }] of clients) {
      await client.sync();
      const frames = client.frames
        .splice(0)
        .toSorted((a, b) => `${a.headers.subscription} ${a.text}`.localeCompare(`${b.headers.subscription} ${b.text}`));
      for (const { headers, text } of frames) {
        got.push(headers);
        const destination = headers.destination.replace(/[\da-f-]{36}|answer-.*/, "");
        seen[each.split(" ")[0]].push(
          `${at} ${each} ${headers.subscription} ${destination} ${headers["kubemq-sequence"]} ${text}`,
        );
      }
    }
  }
  await server.close();
  return seen;
}

test("nothing done in one virtual host can be seen in another", async (t) => {
  const seeds = range(40);
  let deliveries = 0;
  for (const seed of seeds) {
    const profile = seed % 2 ? "rabbitmq" : "activemq";
    const deeds = draw(seed, profile);
    const together = await transcripts(t, profile, deeds, HOSTS);
    for (const host of HOSTS) {
      assert.deepEqual(
        together[host],
        (await transcripts(t, profile, deeds, [host]))[host],
        `seed ${seed}, host ${host}`,
      );
      assert.doesNotMatch(together[host].join("\n"), / \/[\w-]+\/_stompgate.host/, `seed ${seed}`);
      deliveries += together[host].filter((line) => line.includes("#")).length;
    }
  }
  assert.ok(deliveries > 2 * seeds.length, `only ${deliveries} deliveries`);
});
