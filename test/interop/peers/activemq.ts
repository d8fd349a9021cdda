// Scripts for what the generated comparison with ActiveMQ Classic seldom or never draws.
import { wildcards } from "./common.ts";
import { SELECTORS } from "./selectors.ts";
import type { Script } from "./stage.ts";

const DURABLE = { "activemq.subscriptionName": "audit" };

export const ACTIVEMQ_SCRIPTS: Script[] = [
  ...SELECTORS,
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
];
