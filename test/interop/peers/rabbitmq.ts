// Scripts for RabbitMQ, of kinds that the generated comparison does not draw.
import { wildcards } from "./common.ts";
import { answer, INDIVIDUAL, type Script } from "./stage.ts";

const DURABLE = { durable: "true", "auto-delete": "false" };
const DEATHS = ["first", "last"].flatMap((which) =>
  ["queue", "reason", "exchange"].map((field) => `x-${which}-death-${field}`),
);

export const RABBITMQ_SCRIPTS: Script[] = [
  ...wildcards("topic", { "a.*": 2, "*.b": 2, "a.#": 4, "#.c": 2, "a.#.c": 2, "#.b.#": 3, "a.>": 0 }),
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
    title: "an exchange that nobody declared",
    play: (s) => s.attempt("SUBSCRIBE", () => s.subscriber(`/exchange/${s.name}/k`)),
  },
  {
    title: "a rejected event waits in a queue with a time to live, and comes back",
    async play(s) {
      const to = (queue: string) => ({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });
      await s.leave(await s.subscriber(`${s.queue}.wait`, { ...to(s.name), "x-message-ttl": 100 }));
      const worker = await s.subscriber(s.topic, {
        ...DURABLE,
        ...INDIVIDUAL,
        ...to(`${s.name}.wait`),
        "x-queue-name": s.name,
      });
      await s.send(s.topic, "a", { expiration: 600_000, "x-first-death-reason": "the sender's" });
      await answer(worker, "NACK", await worker.message(), { requeue: "false" });
      await s.see("again", worker, 1, "destination", "redelivered", "expiration", ...DEATHS);
    },
  },
  {
    title: "UNSUBSCRIBE by destination, and an ACK after it",
    async play(s) {
      const worker = await s.connect();
      await s.send(s.queue, "a");
      await worker.call("SUBSCRIBE", { destination: s.queue, ...INDIVIDUAL });
      const [message] = await s.see("worker", worker, 1, "subscription");
      await worker.call("UNSUBSCRIBE", { destination: s.queue });
      await s.see("another", await s.subscriber(s.queue), 0);
      await s.attempt("ACK", () => answer(worker, "ACK", message));
    },
  },
  {
    title: "UNSUBSCRIBE with durable:true, from an exchange",
    async play(s) {
      const [exchange, headers] = [`/exchange/amq.direct/${s.name}`, { ...DURABLE, exclusive: "false" }];
      await (await s.subscriber(exchange, headers)).call("UNSUBSCRIBE", { id: "0", ...headers });
      await s.send(exchange, "a");
      await s.see("later", await s.subscriber(exchange, headers), 0);
    },
  },
];
