// Exchanges beside RabbitMQ's, what definitions cost to load and to have, and the shovel.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  binding,
  exchange,
  GUEST_IN_DEFAULT,
  inHost,
  merged,
  permission,
  queue,
  user,
} from "../test/support/definitions.ts";
import { fill, finish, queueRate, type Timing, topicRate } from "./loads.ts";
import { type Results, record } from "./report.ts";
import { BINARY, RABBITMQ, start, using, withDefinitions, withFlags } from "./servers.ts";
import { Wire } from "./wire.ts";

const [BINDINGS, QUEUES, HOSTS, SHOVELLED] = [1000, 20, 1000, 200_000];
const upTo = (count: number): number[] => Array.from({ length: count }, (_, at) => at);

/** Half of the bindings have `*` and half `#`. Each message matches one of them, and no two in a row have one key. */
const ORDERS = merged(GUEST_IN_DEFAULT, {
  exchanges: [exchange("orders", "topic")],
  queues: upTo(QUEUES).map((at) => queue(`q${at}`)),
  bindings: upTo(BINDINGS).map((at) => binding("orders", `q${at % QUEUES}`, at % 2 ? `order.c${at}.*` : `*.c${at}.#`)),
});
const routed = {
  destinationOf: (serial: number): string => `/exchange/orders/order.c${serial % BINDINGS}.s${serial % 7}`,
  queues: upTo(QUEUES).map((at) => `/amq/queue/q${at}`),
};

const MANY_HOSTS = merged(
  GUEST_IN_DEFAULT,
  ...upTo(HOSTS).map((at) => ({
    users: [user(`team${at}`)],
    ...inHost(`team${at}`, {
      permissions: [permission(`team${at}`, "")],
      exchanges: [exchange("orders", "topic")],
      queues: upTo(5).map((each) => queue(`q${each}`)),
      bindings: upTo(10).map((each) => binding("orders", `q${each % 5}`, `order.c${each}.#`)),
    }),
  })),
);

/** Messages a second, from the command's start to its end, less the second for which it waits at the end. */
async function shovelRate(profile: string): Promise<number> {
  const startOne = (): ReturnType<typeof start> => start(BINARY, withFlags("--profile", profile));
  return using(startOne(), ({ target: from }) =>
    using(startOne(), async ({ target: to }) => {
      const [producer, consumer] = [await Wire.connect(from), await Wire.connect(to)];
      await fill(producer, from, "/queue/backlog", SHOVELLED);
      const urls = ["--from", `127.0.0.1:${from.port}`, "--to", `127.0.0.1:${to.port}`];
      const startedAt = performance.now();
      await once(
        spawn("dist/stompgate", ["shovel", "/queue/backlog", ...urls, "--quiet", "1"], { stdio: "ignore" }),
        "exit",
      );
      const seconds = (performance.now() - startedAt) / 1000 - 1;
      let received = 0;
      consumer.onMessage = () => void received++;
      await consumer.subscribe("/queue/backlog");
      await finish([producer, consumer], () => SHOVELLED - received);
      return SHOVELLED / seconds;
    }),
  );
}

export async function measureRouting(results: Results, timing: Timing): Promise<void> {
  const note = (row: string, figure: number, name = BINARY.name): void => record(results, row, name, figure);
  for (const contender of [BINARY, RABBITMQ].filter(({ missing }) => !missing))
    await using(start(contender, withDefinitions(ORDERS)), async ({ target }) =>
      note(
        "1,000 bindings to 20 durable queues, messages/s",
        await queueRate(target, timing, { routed }),
        contender.name,
      ),
    );
  await using(start(BINARY, withFlags("--profile", "rabbitmq")), async ({ target, startMs }) => {
    note("Launch with no definitions, ms", startMs);
    note("Topic 1 to 1 with no definitions, messages/s", await topicRate(target, timing));
  });
  await using(start(BINARY, withDefinitions(MANY_HOSTS)), async ({ target, startMs }) => {
    note("Launch with 1,000 hosts and 10,000 bindings, ms", startMs);
    note("Topic 1 to 1 with those, messages/s", await topicRate(target, timing));
  });
  for (const profile of ["kubemq", "rabbitmq"]) note(`Shovel under ${profile}, messages/s`, await shovelRate(profile));
}
