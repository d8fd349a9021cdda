// Scripts for RabbitMQ.
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/eventually.ts";
import { wildcards } from "./common.ts";
import { answer, INDIVIDUAL, prefetch, type Script } from "./stage.ts";

const DURABLE = { durable: "true", "auto-delete": "false" };

const SUBSCRIPTIONS: Script[] = [
  ...["its id", "x-queue-name"].map(
    (namedBy): Script => ({
      title: `a durable subscription named by ${namedBy} collects while away, until UNSUBSCRIBE names it`,
      async play(s) {
        const headers = namedBy === "its id" ? DURABLE : { ...DURABLE, "x-queue-name": s.name };
        await s.send(s.topic, "early");
        await s.leave(await s.subscriber(s.topic, headers));
        await s.send(s.topic, "a b");
        const second = await s.subscriber(s.topic, headers);
        await s.see("back", second, 2, "destination", "redelivered");
        await second.call("UNSUBSCRIBE", { id: "0" });
        await s.send(s.topic, "c");
        await second.subscribe(s.topic, headers);
        await s.see("after a plain UNSUBSCRIBE", second, 1);
        await second.call("UNSUBSCRIBE", { id: "0", ...headers });
        await s.send(s.topic, "d");
        await s.see("after removal", await s.subscriber(s.topic, headers), 0);
      },
    }),
  ),
  {
    title: "another id is another durable subscription, and durable:true alone keeps nothing",
    async play(s) {
      await s.leave(await s.subscriber(s.topic, DURABLE));
      await s.leave(await s.subscriber(s.topic, { id: "half", durable: "true" }));
      await s.send(s.topic, "a");
      await s.see("another id", await s.subscriber(s.topic, { ...DURABLE, id: "1" }), 0);
      await s.see("durable alone", await s.subscriber(s.topic, { id: "half", durable: "true" }), 0);
      await s.see("the same id", await s.subscriber(s.topic, DURABLE), 1);
    },
  },
  {
    title: "a named subscription is a queue of that name, with every binding it was given",
    async play(s) {
      const headers = { ...DURABLE, "x-queue-name": s.name };
      for (const name of ["a", "b"]) await s.leave(await s.subscriber(`${s.topic}.${name}`, headers));
      for (const name of ["a", "b"]) await s.send(`${s.topic}.${name}`, name);
      await s.see("got", await s.subscriber(`/amq/queue/${s.name}`), 2, "destination");
    },
  },
  {
    title: "x-queue-name alone is shared, and goes with its last subscriber",
    async play(s) {
      const join = () => s.subscriber(s.topic, { "x-queue-name": s.name, ...INDIVIDUAL, ...prefetch(1) });
      const workers = [await join(), await join()];
      await s.send(s.topic, "a b");
      await s.seeShares(workers, 2);
      for (const worker of workers) await s.leave(worker);
      await s.send(s.topic, "c");
      await s.see("later", await join(), 0);
    },
  },
  {
    title: "a queue with auto-delete:true goes with its last consumer",
    async play(s) {
      const headers = { "auto-delete": "true", durable: "false", ...INDIVIDUAL };
      const first = await s.subscriber(s.queue, headers);
      await s.send(`/amq/queue/${s.name}`, "a");
      await s.see("first", first, 1);
      await s.leave(first);
      await s.see("second", await s.subscriber(s.queue, headers), 0);
    },
  },
  {
    title: "an exclusive queue",
    async play(s) {
      const headers = { exclusive: "true", ...INDIVIDUAL };
      const owner = await s.subscriber(s.queue, headers);
      await s.send(`/amq/queue/${s.name}`, "a");
      await s.see("owner", owner, 1);
      await s.attempt("another connection", () => s.subscriber(s.queue, headers));
    },
  },
  {
    title: "a selector",
    async play(s) {
      const consumer = await s.subscriber(s.topic, { selector: "colour = 'red'" });
      for (const colour of ["blue", "red"]) await s.send(s.topic, colour, { colour });
      await consumer.until(() => consumer.frames.at(-1)?.text === "red", "the match");
      await s.see("got", consumer, 1);
    },
  },
];

const DESTINATIONS: Script[] = [
  {
    title: "reply-to subscribes the sender to its temporary queue",
    async play(s) {
      const [asker, bystander, responder] = [await s.connect(), await s.connect(), await s.subscriber(s.queue)];
      for (const client of [asker, asker, bystander]) await client.send(s.queue, "?", { "reply-to": "/temp-queue/x" });
      const [address, again, other] = (await responder.messages(3)).map(({ headers }) => headers["reply-to"]);
      s.note("address", `${address.split("/")[1]}, kept ${address === again}, shared ${address === other}`);
      await responder.send(address, "answer", { "correlation-id": "c" });
      const [reply] = await s.see("asker", asker, 1, "subscription", "correlation-id", "ack", "redelivered");
      s.note("destination", reply.headers.destination.replace(address.split("/")[2], "ADDRESS"));
      await s.see("bystander", bystander, 0);
      await s.leave(asker);
      await s.attempt("a late reply", () => responder.send(address, "late"));
    },
  },
  {
    title: "naming a temporary queue as a destination",
    async play(s) {
      await s.attempt("SUBSCRIBE", () => s.subscriber("/temp-queue/x"));
      await s.attempt("SEND", () => s.send("/temp-queue/x", "a"));
    },
  },
  ...wildcards("topic", { "a.*": 2, "*.b": 2, "a.#": 4, "#.c": 2, "a.#.c": 2, "#.b.#": 3, "a.>": 0 }),
  {
    title: "a wildcard in a queue's name",
    play: (s) => s.attempt("SUBSCRIBE", () => s.subscriber(`${s.queue}.*`)),
  },
  {
    title: "/amq/queue/ names a queue",
    async play(s) {
      await s.send(s.queue, "a");
      await s.send(`/amq/queue/${s.name}`, "b");
      await s.see("got", await s.subscriber(`/amq/queue/${s.name}`), 2, "destination");
    },
  },
  {
    title: "/exchange/amq.topic/ is /topic/",
    async play(s) {
      const exchange = `/exchange/amq.topic/${s.name}`;
      const [byTopic, byExchange] = [await s.subscriber(`${s.topic}.a`), await s.subscriber(`${exchange}.*`)];
      await s.send(`${s.topic}.a`, "a");
      await s.send(`${exchange}.a`, "b");
      await s.see("topic", byTopic, 2, "destination");
      await s.see("exchange", byExchange, 2, "destination");
    },
  },
  {
    title: "another exchange is a space of its own",
    async play(s) {
      const exchange = `/exchange/amq.direct/${s.name}`;
      const [byTopic, byExchange] = [await s.subscriber(s.topic), await s.subscriber(exchange)];
      await s.send(s.topic, "topic");
      await s.send(`${exchange}.other`, "other");
      await s.send(exchange, "direct");
      await s.see("topic", byTopic, 1, "destination");
      await s.see("exchange", byExchange, 1, "destination");
    },
  },
  {
    title: "amq.fanout ignores the key",
    async play(s) {
      const [keyed, keyless] = [
        await s.subscriber("/exchange/amq.fanout/k"),
        await s.subscriber("/exchange/amq.fanout"),
      ];
      await s.send("/exchange/amq.fanout/other", "a");
      await s.send("/exchange/amq.fanout", "b");
      const [first] = await s.see("with a key", keyed, 2);
      await s.see("without", keyless, 2);
      s.note("destination", first.headers.destination);
    },
  },
  {
    title: "an exchange that nobody declared",
    play: (s) => s.attempt("SUBSCRIBE", () => s.subscriber(`/exchange/${s.name}/k`)),
  },
  {
    title: "a bare name",
    async play(s) {
      const [queue, topic] = [await s.subscriber(s.queue), await s.subscriber(s.topic)];
      await s.send(s.name, "a");
      await eventually(() => queue.frames.length + topic.frames.length > 0);
      await s.see("queue", queue, 0, "destination");
      await s.see("topic", topic, 0, "destination");
    },
  },
  {
    title: "a comma and an escaped slash are part of a name",
    async play(s) {
      for (const suffix of ["a,b", "a%2Fb"]) {
        await s.send(`${s.queue}.${suffix}`, "m");
        await s.see(suffix, await s.subscriber(`${s.queue}.${suffix}`), 1, "destination");
      }
    },
  },
];

const QUEUES: Script[] = [
  {
    title: "NACK puts a message back, unless requeue:false",
    async play(s) {
      await s.send(s.queue, "a b");
      const worker = await s.subscriber(s.queue, { ...INDIVIDUAL, ...prefetch(1) });
      await answer(worker, "NACK", await worker.message());
      const [again] = await s.see("after NACK", worker, 1, "redelivered");
      await answer(worker, "NACK", again, { requeue: "false" });
      await s.see("after requeue:false", worker, 1, "redelivered");
    },
  },
  {
    title: "a NACK in a transaction waits for COMMIT",
    async play(s) {
      await s.send(s.queue, "a");
      const worker = await s.subscriber(s.queue, INDIVIDUAL);
      const { headers } = await worker.message();
      await worker.call("BEGIN", { transaction: "t" });
      worker.write("NACK", { id: headers.ack, transaction: "t" });
      await s.see("before", worker, 0);
      await worker.call("COMMIT", { transaction: "t" });
      await s.see("after", worker, 1, "redelivered");
    },
  },
  {
    title: "x-dead-letter-routing-key names the dead-letter queue",
    async play(s) {
      const headers = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": `${s.name}.dead` };
      const dead = await s.subscriber(`${s.queue}.dead`);
      const worker = await s.subscriber(s.queue, { ...headers, ...INDIVIDUAL });
      await s.send(s.queue, "a", headers);
      await answer(worker, "NACK", await worker.message(), { requeue: "false" });
      await s.see("dead", dead, 1, "destination", "redelivered");
    },
  },
  {
    title: "x-message-ttl expires a message into the dead-letter queue",
    async play(s) {
      const dead = await s.subscriber(`${s.queue}.dead`);
      const headers = {
        "x-message-ttl": 100,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": `${s.name}.dead`,
      };
      await s.send(s.queue, "a", headers);
      await s.see("dead", dead, 1);
      await s.see("left", await s.subscriber(s.queue, headers), 0);
    },
  },
  {
    title: "expiration",
    async play(s) {
      await s.send(s.queue, "stale", { expiration: 1 });
      await s.send(s.queue, "fresh", { expiration: 600_000 });
      await sleep(50);
      await s.see("got", await s.subscriber(s.queue), 1, "expiration");
    },
  },
  ...Object.entries({ "x-max-length": 2, "x-max-length-bytes": 2 }).map(
    ([argument, limit]): Script => ({
      title: `${argument} drops the oldest`,
      async play(s) {
        await s.send(s.queue, "a b c d", { [argument]: limit });
        await s.see("got", await s.subscriber(s.queue, { [argument]: limit }), 2);
      },
    }),
  ),
  {
    title: "x-max-length on a durable subscription",
    async play(s) {
      const headers = { ...DURABLE, "x-max-length": 2 };
      await s.leave(await s.subscriber(s.topic, headers));
      await s.send(s.topic, "a b c d");
      await s.see("got", await s.subscriber(s.topic, headers), 2);
    },
  },
  {
    title: "x-expires removes a queue that nobody uses",
    async play(s) {
      await s.send(s.queue, "a", { "x-expires": 100 });
      // Any look at the queue would count as a use.
      await sleep(2500);
      await s.see("got", await s.subscriber(s.queue, { "x-expires": 100 }), 0);
    },
  },
  {
    title: "x-max-priority orders by priority",
    async play(s) {
      for (const priority of [1, 9, 5]) await s.send(s.queue, `p${priority}`, { priority, "x-max-priority": 9 });
      await s.see("got", await s.subscriber(s.queue, { "x-max-priority": 9 }), 3, "priority");
    },
  },
];

export const RABBITMQ_SCRIPTS = [...SUBSCRIPTIONS, ...DESTINATIONS, ...QUEUES];
