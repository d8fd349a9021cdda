// What it costs to have many of something: browsers, passwords, durable subscriptions, delays, selectors, consumers.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hashPassword } from "../src/access/passwords/hash.ts";
import { waitsDuring } from "./bystander/probe.ts";
import { awaitAll, connectMany, newDestination, ratePerSecond, type Timing } from "./loads.ts";
import { type Results, record } from "./report.ts";
import { ACTIVEMQ, BINARY, type Contender, type Running, start, using, withFlags } from "./servers.ts";
import { type Target, Wire } from "./wire.ts";

/** How many sockets are opened at a time. More would overflow the system's queue of those not yet accepted. */
const OPENED_TOGETHER = 250;
const BODY = "x".repeat(256);
const UNLIMITED = ["--max-connections", "0"];
const SYNC = "UNSUBSCRIBE\nid:none\nreceipt:r\n\n\0";

type Note = (row: string, figure: number, contender?: Contender) => void;

function times(count: number, frame: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => frame(index)).join("");
}

async function crowd(count: number, open: (index: number) => Promise<Wire>): Promise<Wire[]> {
  const wires: Wire[] = [];
  let next = 0;
  const opener = async (): Promise<void> => {
    while (next < count) wires.push(await open(next++));
  };
  await Promise.all(Array.from({ length: OPENED_TOGETHER }, opener));
  return wires;
}

/** Each has one shared topic and two of its own. */
function browsers(target: Target, count: number, connectLines = ""): Promise<Wire[]> {
  return crowd(count, async (index) => {
    const wire = await Wire.connect(target, connectLines);
    for (const topic of ["news", `user.${index}`, `cart.${index}`]) await wire.subscribe(`/topic/${topic}`);
    return wire;
  });
}

function closeAll(wires: readonly Wire[]): void {
  for (const wire of wires) wire.close();
}

async function idleBrowsers(note: Note): Promise<void> {
  await using(start(BINARY, withFlags(...UNLIMITED)), async ({ webSocket, memoryKb }) => {
    const before = memoryKb("VmRSS");
    const wires = await browsers(webSocket, 15_000);
    await sleep(2000);
    note("An idle browser among 15,000, KB", (memoryKb("VmRSS") - before) / wires.length);
    closeAll(wires);
  });
}

async function reconnectingBrowsers(note: Note): Promise<void> {
  await using(start(BINARY, withFlags(...UNLIMITED)), async ({ webSocket, memoryKb }) => {
    for (let round = 0; round < 4; round++) closeAll(await browsers(webSocket, 19_000, "heart-beat:10000,10000\n"));
    note("19,000 browsers reconnect three times, peak MB", memoryKb("VmHWM") / 1024);
  });
}

async function broadcast(note: Note): Promise<void> {
  await using(start(BINARY, withFlags(...UNLIMITED, "--profile", "rabbitmq")), async (server) => {
    let missing = 0;
    const wires = await crowd(19_500, async () => {
      const wire = await Wire.connect(server.webSocket);
      await wire.subscribe("/topic/news", "ack:client-individual\n");
      wire.onMessage = (bytes, from, to) => {
        missing--;
        wire.write(`ACK\nid:${/\nack:(.*)/.exec(bytes.toString("latin1", from, to))?.[1]}\n\n\0`);
      };
      return wire;
    });
    const publisher = await Wire.connect(server.target);
    for (let round = 0; round < 5; round++) {
      await sleep(1500);
      const startedAt = performance.now();
      missing = wires.length;
      await publisher.ask(`SEND\ndestination:/topic/news\nreceipt:r\n\n${BODY}\0`);
      await awaitAll(wires, () => missing);
      note("A broadcast to 19,500 that acknowledge, ms", performance.now() - startedAt);
    }
    note("The same, peak MB", server.memoryKb("VmHWM") / 1024);
    closeAll(wires);
  });
}

async function passwords(note: Note): Promise<void> {
  const users = 2000;
  // The server cannot tell that the users share a password, and checks each.
  const hash = await hashPassword("guest");
  const starting = start(BINARY, (launch, folder) => {
    writeFileSync(join(folder, "users"), `guest:${hash}\n${times(users, (index) => `user${index}:${hash}\n`)}`);
    return withFlags(...UNLIMITED, "--users-file", join(folder, "users"))(launch);
  });
  await using(starting, async ({ target }) => {
    const startedAt = performance.now();
    const { roundTrip } = await waitsDuring(target, async () => {
      const logins: Promise<Wire>[] = [];
      for (let index = 0; index < users; index++) {
        logins.push(Wire.connect(target, "", `user${index}`));
        await sleep(1);
      }
      closeAll(await Promise.all(logins));
    });
    note("2,000 users with their own passwords are all in, s", (performance.now() - startedAt) / 1000);
    note("A bystander's longest round trip meanwhile, ms", roundTrip);
  });
}

/** The subscribers are away, and each SEND waits for its RECEIPT. */
async function durableSubscriptions(note: Note, { warmMs, measureMs }: Timing): Promise<void> {
  for (const contender of [BINARY, ACTIVEMQ].filter(({ missing }) => !missing)) {
    const starting = start(contender, withFlags(...(contender === BINARY ? ["--profile", "activemq"] : [])));
    await using(starting, async ({ target, writtenBytes }) => {
      const topic = newDestination(target, "/topic/");
      const subscriber = await Wire.connect(target, "client-id:away\n");
      for (let index = 0; index < 1000; index++)
        await subscriber.subscribe(topic, `activemq.subscriptionName:s${index}\n`);
      await subscriber.ask("DISCONNECT\nreceipt:r\n\n\0");
      const publisher = await Wire.connect(target);
      const send = (): Promise<void> =>
        publisher.ask(`SEND\ndestination:${topic}\npersistent:true\nreceipt:r\n\n${BODY}\0`);
      // The first sends are cheaper, while the subscriptions' backlogs still share pages.
      for (let count = 0; count < 300; count++) await send();
      const before = writtenBytes();
      let [sent, isOver] = [0, false];
      const sending = (async () => {
        for (; !isOver; sent++) await send();
      })();
      const rate = await ratePerSecond({ warmMs, measureMs: 2 * measureMs }, () => sent);
      isOver = true;
      await sending;
      note("A SEND to 1,000 durable subscriptions, messages/s", rate, contender);
      note("The same, KB written for each", (writtenBytes() - before) / sent / 1000, contender);
    });
  }
}

async function scatteredDelays(note: Note): Promise<void> {
  await using(start(BINARY), async ({ target, writtenBytes }) => {
    const producer = await Wire.connect(target);
    const delay = (): number => Math.round(3_600_000 * (1 + 10 * Math.random()));
    const frame = (): string => `SEND\ndestination:/queue/later\nstompgate-delay:${delay()}\n\n${BODY}\0`;
    for (let tenth = 1; tenth <= 10; tenth++) {
      const before = writtenBytes();
      for (let batch = 0; batch < 100; batch++) await producer.ask(times(1000, frame) + SYNC);
      const kb = (writtenBytes() - before) / 100_000 / 1000;
      if (tenth === 1) note("A million scattered delays, KB written for each of the first tenth", kb);
      if (tenth === 10) note("The same, for each of the last tenth", kb);
    }
  });
}

async function cpuMsFor({ cpuMs }: Running, { warmMs, measureMs }: Timing, step: () => Promise<void>): Promise<number> {
  for (const until = performance.now() + warmMs; performance.now() < until; ) await step();
  const before = cpuMs();
  let steps = 0;
  for (const until = performance.now() + measureMs; performance.now() < until; steps++) await step();
  return (cpuMs() - before) / steps;
}

async function queueSelectors(note: Note, timing: Timing): Promise<void> {
  for (const count of [100, 1000]) {
    await using(start(BINARY, withFlags("--profile", "activemq")), async (server) => {
      const [producer, consumer] = (await connectMany(server.target, 2)) as [Wire, Wire];
      for (let index = 0; index < count; index++)
        await consumer.subscribe("/queue/desks", `selector:desk = 'd${index}'\n`);
      let sent = 0;
      const cost = await cpuMsFor(server, timing, async () => {
        const { promise, resolve } = Promise.withResolvers<void>();
        consumer.onMessage = () => resolve();
        await producer.ask(`SEND\ndestination:/queue/desks\ndesk:d${sent++ % count}\nreceipt:r\n\n${BODY}\0`);
        await promise;
        // The pause lets work that the message has caused show as this message's, and not share the next one's commit.
        await sleep(5);
      });
      note(`A message to a queue with ${count.toLocaleString("en")} selectors, ms of processor time`, cost);
    });
  }
}

async function exclusiveConsumers(note: Note): Promise<void> {
  await using(start(BINARY, withFlags("--profile", "activemq")), async ({ target }) => {
    const holder = await Wire.connect(target);
    const subscribe = (id: number): string =>
      `SUBSCRIBE\nid:${id}\ndestination:/queue/one\nactivemq.exclusive:true\n\n\0`;
    await holder.ask(times(10_000, subscribe) + SYNC);
    const { roundTrip } = await waitsDuring(target, () => holder.ask("DISCONNECT\nreceipt:r\n\n\0"));
    note("10,000 exclusive consumers close, a bystander's longest round trip, ms", roundTrip);
  });
}

// biome-ignore format: a list of names
const LOADS = {
  idleBrowsers, reconnectingBrowsers, broadcast, passwords, durableSubscriptions, scatteredDelays, queueSelectors, exclusiveConsumers,
};

/** `only` narrows it to the loads whose names match this pattern. */
export async function measureMany(results: Results, timing: Timing, only = ""): Promise<void> {
  const note: Note = (row, figure, { name } = BINARY) => record(results, row, name, figure);
  for (const [name, load] of Object.entries(LOADS)) if (new RegExp(only, "i").test(name)) await load(note, timing);
}
