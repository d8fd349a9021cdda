// The yardstick: the generated gRPC client as it comes, sending and fetching in batches.
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "@connectrpc/connect";
import { createWritableIterable } from "@connectrpc/connect/protocol";
import { createGrpcTransport } from "@connectrpc/connect-node";
import {
  kubemq,
  QueuesDownstreamRequestType,
  Subscribe_EventsStoreType,
  Subscribe_SubscribeType,
} from "../../gen/kubemq_pb.ts";
import { BATCH, Load, type Pattern } from "./load.ts";

export type PlainClient = Client<typeof kubemq>;

/** KubeMQ does not say when a subscription is live. */
const SUBSCRIBE_MS = 300;

export function plainClient(address: string): PlainClient {
  const nodeOptions = { settings: { initialWindowSize: 4 * 1024 * 1024 } };
  return createClient(
    kubemq,
    createGrpcTransport({ baseUrl: `http://${address}`, acceptCompression: [], nodeOptions }),
  );
}

export async function plainRate(client: PlainClient, pattern: Pattern, seconds: number): Promise<number> {
  const load = new Load();
  const stopping = new AbortController();
  const { signal } = stopping;
  const names = { ClientID: `bench-${crypto.randomUUID()}`, Channel: load.channel };
  const message = (): typeof names & { Tags: Record<string, string>; Body: Uint8Array } => {
    const { headers, body } = load.next();
    return { ...names, Tags: headers, Body: Buffer.from(body) };
  };
  const ignore = (): void => {};
  try {
    if (pattern === "queues") {
      drainQueue(client, load, signal).catch(ignore);
      return await load.measure(seconds, BATCH, [
        () =>
          client.sendQueueMessagesBatch({ Messages: Array.from({ length: BATCH }, message) }, { timeoutMs: 10_000 }),
      ]);
    }
    const Store = pattern === "store";
    const kind = Store
      ? {
          SubscribeTypeData: Subscribe_SubscribeType.EventsStore,
          EventsStoreTypeData: Subscribe_EventsStoreType.StartFromFirst,
        }
      : { SubscribeTypeData: Subscribe_SubscribeType.Events };
    each(client.subscribeToEvents({ ...names, ...kind }, { signal }), () => load.receive(1)).catch(ignore);
    await sleep(SUBSCRIBE_MS);
    const batches = createWritableIterable<number>();
    async function* events(): AsyncIterable<ReturnType<typeof message> & { Store: boolean }> {
      for await (const count of batches) for (let index = 0; index < count; index++) yield { ...message(), Store };
    }
    each(client.sendEventsStream(events(), { signal }), ignore).catch(ignore);
    return await load.measure(seconds, BATCH, [() => batches.write(BATCH)]);
  } finally {
    stopping.abort();
  }
}

async function each<T>(items: AsyncIterable<T>, action: (item: T) => void): Promise<void> {
  for await (const item of items) action(item);
}

async function drainQueue(client: PlainClient, load: Load, signal: AbortSignal): Promise<void> {
  const { Get, AckAll } = QueuesDownstreamRequestType;
  const get = { ClientID: "bench", RequestTypeData: Get, Channel: load.channel, MaxItems: BATCH, WaitTimeout: 1000 };
  const requests = createWritableIterable<typeof get | { RequestTypeData: typeof AckAll; RefTransactionId: string }>();
  requests.write(get).catch(() => {});
  for await (const { Messages, TransactionId } of client.queuesDownstream(requests, { signal })) {
    load.receive(Messages.length);
    if (Messages.length > 0) await requests.write({ RequestTypeData: AckAll, RefTransactionId: TransactionId });
    await requests.write(get);
  }
}
