// What a profile costs a plain topic, and how fast its features are beside the broker that it stands in for.
import {
  awaitAll,
  connectMany,
  finish,
  newDestination,
  ONE_TO_FIFTY,
  queueRate,
  ratePerSecond,
  ringFor,
  roundTrips,
  type Timing,
  topicRate,
} from "./loads.ts";
import { drafts, Ring, sendFrame } from "./messages.ts";
import { type Results, record } from "./report.ts";
import { ACTIVEMQ, BINARY, type Contender, type Running, start, using, withFlags } from "./servers.ts";
import type { Target, Wire } from "./wire.ts";

const PROFILES = ["kubemq", "activemq", "rabbitmq"] as const;
const SELECTORS = 100;
const EVENT_WINDOW = 1000;
const ONE_MATCH_IN = 10_000;

const FEATURES: Readonly<Record<string, (target: Target, timing: Timing) => Promise<number>>> = {
  "Transactions of ten, messages/s": (target, timing) => queueRate(target, timing, { perTransaction: 10 }),
  "Durable subscription, messages/s": (target, timing) => queueRate(target, timing, { isSubscription: true }),
  "100 selectors on one topic, messages/s": selectorRate,
};

function startUnder(profile: (typeof PROFILES)[number]): Promise<Running> {
  return start(BINARY, withFlags("--profile", profile));
}

/** Events a second, each of which is for one subscriber. The selectors compare text, which ActiveMQ needs. */
async function selectorRate(target: Target, timing: Timing): Promise<number> {
  const destination = newDestination(target, "/topic/");
  const [publisher, ...readers] = (await connectMany(target, SELECTORS + 1)) as [Wire, ...Wire[]];
  const ring = new Ring(
    drafts().map((draft, at) => publisher.encode(sendFrame("stomp", destination, draft, `desk:d${at % SELECTORS}\n`))),
  );
  const received = readers.map(() => 0);
  let delivered = 0;
  let sent = 0;
  let sending = true;
  // In whole turns, so that every subscriber is owed the same number.
  const topUp = (): void => {
    const room = sending ? Math.floor((EVENT_WINDOW - (sent - delivered)) / SELECTORS) * SELECTORS : 0;
    ring.take(room, publisher.write);
    sent += room;
  };
  for (const [index, reader] of readers.entries()) {
    await reader.subscribe(destination, `selector:desk = 'd${index}'\n`);
    reader.onMessage = () => {
      delivered++;
      if (++(received[index] as number) > sent / SELECTORS)
        reader.failure = new Error("a selector let too much through");
    };
    reader.onRead = topUp;
  }
  topUp();
  const rate = await ratePerSecond(timing, () => delivered);
  sending = false;
  await finish([publisher, ...readers], () => sent - delivered);
  return rate;
}

/** How long a consumer waits for the few that it selects among `count`, and then for each new one. */
async function sparseMatches(
  target: Target,
  timing: Timing,
  count: number,
): Promise<{ backlogMs: number; latencies: number[] }> {
  const destination = newDestination(target, "/queue/");
  const [producer, consumer] = (await connectMany(target, 2)) as [Wire, Wire];
  const others = ringFor(producer, target, [destination], {}, "wanted:no\n");
  const matching = ringFor(producer, target, [destination], {}, "wanted:yes\n");
  for (let sent = 0; sent < count; sent += ONE_MATCH_IN) {
    others.take(ONE_MATCH_IN - 1, producer.write);
    await producer.ask(`SEND\ndestination:${destination}\nwanted:yes\nreceipt:r\n\n\0`);
  }
  let missing = count / ONE_MATCH_IN;
  let lastAt = 0;
  consumer.onMessage = (bytes, from, to) => {
    if (!bytes.subarray(from, to).includes("\nwanted:yes\n"))
      consumer.failure = new Error("a selector let too much through");
    missing--;
    lastAt = performance.now();
  };
  const startedAt = performance.now();
  await consumer.subscribe(destination, "selector:wanted = 'yes'\n");
  await awaitAll([producer, consumer], () => missing);
  return { backlogMs: lastAt - startedAt, latencies: await roundTrips(producer, consumer, matching, timing, [50, 99]) };
}

export async function measurePlainTopics(results: Results, timing: Timing): Promise<void> {
  for (const profile of PROFILES) {
    await using(startUnder(profile), async ({ target }) => {
      record(results, "Topic 1 to 1, messages/s", profile, await topicRate(target, timing));
      record(results, "Topic 1 to 50, deliveries/s", profile, await topicRate(target, timing, ONE_TO_FIFTY));
    });
  }
}

export async function measureFeatures(results: Results, timing: Timing, contender: Contender): Promise<void> {
  await using(contender === BINARY ? startUnder("activemq") : start(contender), async ({ target }) => {
    for (const [row, load] of Object.entries(FEATURES)) {
      // A JVM needs longer than the others to reach its speed.
      if (contender === ACTIVEMQ) await load(target, timing);
      record(results, row, contender.name, await load(target, timing));
    }
  });
}

export async function measureSparseSelector(results: Results, timing: Timing): Promise<void> {
  for (const count of [10_000, 1_000_000]) {
    const note = (row: string, figure: number): void =>
      record(results, row, `${count.toLocaleString("en")} waiting`, figure);
    const { backlogMs, latencies } = await using(startUnder("activemq"), ({ target }) =>
      sparseMatches(target, timing, count),
    );
    const [p50, p99] = latencies as [number, number];
    note("Delivering the one in 10,000 that match, ms", backlogMs);
    note("Then each new match p50, µs", p50);
    note("Then each new match p99, µs", p99);
  }
}
