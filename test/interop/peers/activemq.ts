// Scripts for ActiveMQ Classic.
import { wildcards } from "./common.ts";
import { SELECTORS } from "./selectors.ts";
import { answer, INDIVIDUAL, type Script } from "./stage.ts";

const DURABLE = { "activemq.subscriptionName": "audit" };

const SUBSCRIPTIONS: Script[] = [
  {
    title: "a durable subscription collects while away, until UNSUBSCRIBE names it",
    async play(s) {
      const attach = () => s.subscriber(s.topic, DURABLE, { "client-id": s.name });
      await s.send(s.topic, "early");
      await s.leave(await attach());
      await s.send(s.topic, "a b", { persistent: "true" });
      const second = await attach();
      await s.see("back", second, 2, "destination", "redelivered");
      await second.call("UNSUBSCRIBE", { id: "0" });
      await s.send(s.topic, "c", { persistent: "true" });
      await second.subscribe(s.topic, DURABLE);
      await s.see("after a plain UNSUBSCRIBE", second, 1);
      await second.call("UNSUBSCRIBE", { id: "0" });
      await second.call("UNSUBSCRIBE", { id: "0", ...DURABLE });
      await s.leave(second);
      await s.send(s.topic, "d", { persistent: "true" });
      await s.see("after removal", await attach(), 0);
    },
  },
  {
    title: "a durable subscription gets again what it did not acknowledge",
    async play(s) {
      const attach = () => s.subscriber(s.topic, { ...DURABLE, ...INDIVIDUAL }, { "client-id": s.name });
      const first = await attach();
      await s.send(s.topic, "a b", { persistent: "true" });
      await answer(first, "ACK", (await s.see("first", first, 2))[0]);
      await s.leave(first);
      await s.see("second", await attach(), 1, "redelivered");
    },
  },
  {
    title: "a durable subscription belongs to its client-id",
    async play(s) {
      await s.leave(await s.subscriber(s.topic, DURABLE, { "client-id": s.name }));
      await s.send(s.topic, "a", { persistent: "true" });
      await s.see("another id", await s.subscriber(s.topic, DURABLE, { "client-id": `${s.name}x` }), 0);
      await s.see("its own", await s.subscriber(s.topic, DURABLE, { "client-id": s.name }), 1);
    },
  },
  {
    title: "a durable subscription with a wildcard and a selector, which then changes",
    async play(s) {
      const attach = (colour: string) =>
        s.subscriber(`${s.topic}.>`, { ...DURABLE, selector: `colour = '${colour}'` }, { "client-id": s.name });
      const sendBoth = async () => {
        for (const colour of ["red", "blue"])
          await s.send(`${s.topic}.${colour}`, colour, { colour, persistent: "true" });
      };
      await s.leave(await attach("red"));
      await sendBoth();
      const second = await attach("red");
      await s.see("same selector", second, 1, "destination");
      await s.leave(second);
      await sendBoth();
      const third = await attach("blue");
      await s.see("new selector", third, 0);
      await sendBoth();
      await s.see("afterwards", third, 1);
    },
  },
  {
    title: "a durable subscription that moves to another topic starts afresh",
    async play(s) {
      await s.leave(await s.subscriber(`${s.topic}.old`, DURABLE, { "client-id": s.name }));
      await s.send(`${s.topic}.old`, "before", { persistent: "true" });
      const moved = await s.subscriber(`${s.topic}.new`, DURABLE, { "client-id": s.name });
      for (const name of ["old", "new"]) await s.send(`${s.topic}.${name}`, name, { persistent: "true" });
      await s.see("got", moved, 1);
    },
  },
  {
    title: "a virtual topic copies to each consumer's queue, which collects while away",
    async play(s) {
      const topic = `/topic/VirtualTopic.${s.name}`;
      const queueOf = (consumer: string) => `/queue/Consumer.${consumer}.VirtualTopic.${s.name}`;
      await s.send(topic, "early");
      const [present, plain] = [await s.subscriber(queueOf("A")), await s.subscriber(topic)];
      await s.leave(await s.subscriber(queueOf("B")));
      await s.send(topic, "a b");
      await s.send(queueOf("A"), "direct");
      await s.see("A", present, 3, "destination", "original-destination");
      await s.see("the topic", plain, 2, "destination");
      await s.see("B", await s.subscriber(queueOf("B")), 2, "destination");
    },
  },
  {
    title: "consumers of one virtual topic's queue share it",
    async play(s) {
      const join = () =>
        s.subscriber(`/queue/Consumer.A.VirtualTopic.${s.name}`, { ...INDIVIDUAL, "activemq.prefetchSize": 1 });
      const workers = [await join(), await join()];
      await s.send(`/topic/VirtualTopic.${s.name}`, "a b");
      await s.seeShares(workers, 2);
    },
  },
];

const DESTINATIONS: Script[] = [
  ...["queue", "topic"].flatMap((kind): Script[] => [
    {
      title: `a request that is answered on a temporary ${kind}`,
      async play(s) {
        const temporary = `/temp-${kind}/answers`;
        const [asker, bystander] = [await s.subscriber(temporary), await s.subscriber(temporary)];
        const responder = await s.subscriber(s.queue);
        await asker.send(s.queue, "question", { "reply-to": temporary, "correlation-id": "c" });
        const address = (await responder.message()).headers["reply-to"];
        s.note("address", address.split("/")[1]);
        await responder.send(address, "answer", { "correlation-id": "c" });
        await s.see("asker", asker, 1, "destination", "subscription", "correlation-id");
        await s.see("bystander", bystander, 0);
        await s.leave(asker);
        await s.attempt("a late reply", () => responder.send(address, "late"));
      },
    },
    {
      title: `a connection that sends to its own temporary ${kind}`,
      async play(s) {
        const [client, temporary] = [await s.connect(), `/temp-${kind}/own`];
        await client.send(temporary, "early");
        await client.subscribe(temporary);
        await client.send(temporary, "late", { "reply-to": temporary });
        const got = await s.see("got", client, kind === "queue" ? 2 : 1, "destination");
        s.note("reply-to", got.at(-1)?.headers["reply-to"].split("/")[1]);
      },
    },
  ]),
  ...wildcards("topic", { "a.*": 2, "*.b": 2, "a.>": 4, "*.*.c": 1 }),
  ...wildcards("queue", { "a.*": 2, "a.>": 4 }),
  {
    title: "the topic pattern a.#",
    async play(s) {
      const consumer = await s.subscriber(`${s.topic}.a.#`);
      await s.send(`${s.topic}.a.b`, "m");
      await s.see("got", consumer, 0);
    },
  },
  {
    title: "a queue pattern takes what was already waiting",
    async play(s) {
      for (const name of ["a", "b"]) await s.send(`${s.queue}.${name}`, name);
      const consumer = await s.subscriber(`${s.queue}.*`);
      // ActiveMQ often holds them back until something more arrives.
      for (const name of ["a", "b"]) await s.send(`${s.queue}.${name}`, "more");
      await s.seeAll("got", consumer, 4, "destination");
    },
  },
  ...Object.entries({
    "two queues": "/queue/N.a,/queue/N.b",
    "two queues with one prefix": "/queue/N.a,N.b",
    "a queue and a topic": "/queue/N.a,/topic/N.b",
    "two topics with one prefix": "/topic/N.a,N.b",
  }).map(
    ([what, list]): Script => ({
      title: `a SEND to ${what}`,
      async play(s) {
        const consumer = await s.connect();
        for (const destination of [s.queue, s.topic].flatMap((start) => [`${start}.a`, `${start}.b`])) {
          await consumer.subscribe(destination, { id: destination });
        }
        await s.send(list.replaceAll("N", s.name), "m");
        await s.seeAll("got", consumer, 2, "subscription", "destination");
      },
    }),
  ),
  ...(["queue", "topic"] as const).map(
    (kind): Script => ({
      title: `a SUBSCRIBE to two ${kind}s`,
      async play(s) {
        const consumer = await s.subscriber(`${s[kind]}.a,${s[kind]}.b`);
        for (const name of ["a", "b", "c"]) await s.send(`${s[kind]}.${name}`, name);
        await s.seeAll("got", consumer, 2, "destination", "subscription");
      },
    }),
  ),
  {
    title: "a bare name is a queue",
    async play(s) {
      await s.send(s.name, "a");
      const prefixed = await s.subscriber(s.queue);
      await s.see("with the prefix", prefixed, 1, "destination");
      await s.leave(prefixed);
      await s.send(s.queue, "b");
      await s.see("bare", await s.subscriber(s.name), 1, "destination");
    },
  },
];

const QUEUES: Script[] = [
  {
    title: "NACK takes a message off its queue",
    async play(s) {
      await s.send(s.queue, "a b");
      const worker = await s.subscriber(s.queue, INDIVIDUAL);
      await answer(worker, "NACK", (await s.see("at first", worker, 2))[0]);
      await s.see("after NACK", worker, 0);
      await s.leave(worker);
      await s.see("left", await s.subscriber(s.queue), 1);
    },
  },
  {
    title: "where a dead letter goes, and its original-destination",
    async play(s) {
      const dead = await s.subscriber("/queue/ActiveMQ.DLQ", { selector: `script = '${s.name}'` });
      await s.send(s.queue, "a", { persistent: "true", script: s.name });
      const worker = await s.subscriber(s.queue, INDIVIDUAL);
      await answer(worker, "NACK", await worker.message());
      await s.see("dead", dead, 1, "original-destination");
    },
  },
  {
    title: "expires is passed on, and obeyed",
    async play(s) {
      await s.send(s.queue, "stale", { expires: 1000 });
      await s.send(s.queue, "fresh", { expires: 7_000_000_000_000 });
      await s.see("got", await s.subscriber(s.queue), 1, "expires");
    },
  },
  {
    title: "priority",
    async play(s) {
      for (const priority of [1, 9]) await s.send(s.queue, `p${priority}`, { priority });
      await s.see("got", await s.subscriber(s.queue), 2, "priority");
    },
  },
  {
    title: "an exclusive consumer takes everything until it leaves",
    async play(s) {
      const join = () => s.subscriber(s.queue, { "activemq.exclusive": "true" });
      const [first, second, ordinary] = [await join(), await join(), await s.subscriber(s.queue)];
      await s.send(s.queue, "a b c");
      await s.see("first", first, 3);
      await s.leave(first);
      await s.send(s.queue, "d e");
      await s.see("second", second, 2);
      await s.see("ordinary", ordinary, 0);
    },
  },
  ...["client", "client-individual"].map(
    (ack): Script => ({
      title: `a group stays with one consumer, with ack:${ack}`,
      async play(s) {
        const workers = [await s.subscriber(s.queue, { ack }), await s.subscriber(s.queue, { ack })];
        await s.send(s.queue, "a b c", { JMSXGroupID: "g" });
        await s.seeShares(workers, ack === "client" ? 3 : 1);
      },
    }),
  ),
];

export const ACTIVEMQ_SCRIPTS = [...SELECTORS, ...SUBSCRIPTIONS, ...DESTINATIONS, ...QUEUES];
