import type { TestContext } from "node:test";
import type { Broker } from "../../src/broker/broker.ts";
import type { Storage } from "../../src/embedded/storage/storage.ts";
import { enqueue, message, textOf } from "../broker/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { queuesFileOf } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";

/** An embedded broker on a fake clock. `pass` moves the clock, and waits for what that sets off. */
export async function brokerWith(t: TestContext, rules: object[] = [], storage?: Storage, clock = new FakeClock()) {
  const server = await startTestServer(t, { queuesFile: queuesFileOf(t, rules) }, { clock, storage });
  const { broker } = server;
  const pass = async (ms: number) => {
    await settle(broker);
    clock.advance(ms);
    await settle(broker);
  };
  return { server, broker, clock, pass };
}

/** Waits for enough commits that the queues have handed out what they can. */
export async function settle(broker: Broker) {
  for (let commit = 0; commit < 8; commit++) await enqueue(broker, message("barrier", "")).catch(() => {});
}

export async function textsIn(broker: Broker, queue: string) {
  return (await broker.channels.browse("queues", queue, { after: 0, limit: 100, maxBytes: 2 ** 24 })).map(textOf);
}
