// The relay of relay.ts on kubemq-js 1.2.3, which cannot send tags or a body with a command's response.
import kubemq from "kubemq-js";

const options = { address: process.argv[2], clientId: "relay" };
const [events, store, queues, commands, queries] = ["Events", "EventsStore", "Queues", "Commands", "Queries"].map(
  (kind) => new kubemq[`${kind}Client`](options),
);
const copy = ({ body, metadata }, channel) => ({ channel, body, metadata });
const text = ({ body }) => Buffer.from(body).toString();
const handler = (handle) => (error, message) => {
  if (error) throw error;
  if (message) handle(message);
};

async function check() {
  const request = { channel: "work", body: Buffer.from("hello"), timeout: 20_000 };
  const query = { ...request, cacheKey: "k", cacheTTL: 60 };
  await queues.batch(["a", "b", "c"].map((body) => ({ channel: "own", body: Buffer.from(body) })));
  const poll = { channel: "own", maxNumberOfMessages: 2, waitTimeoutSeconds: 20 };
  const seen = {
    executed: (await commands.send(request)).executed,
    answers: [text(await queries.send(query)), text(await queries.send({ ...query, body: Buffer.from("cached") }))],
    peeked: (await queues.peek(poll)).messages.map(text),
    pulled: (await queues.pull(poll)).messages.map(text),
    purged: (await queues.ackAll({ channel: "own" })).affectedMessages,
    version: (await events.ping()).version.split("-")[1],
  };
  console.log("checked", JSON.stringify(seen));
}

await events.subscribe({ channel: "check" }, handler(check));
await events.subscribe(
  { channel: "in.*" },
  handler((event) => events.send(copy(event, "out.events"))),
);
await store.subscribe(
  { channel: "in.store", requestType: kubemq.EventStoreType.StartFromFirst },
  handler((event) => store.send(copy(event, "out.store"))),
);
await queues.transactionStream(
  { channel: "in.queue", waitTimeoutSeconds: 60, visibilitySeconds: 60 },
  handler(async (job) => {
    const deliveries = job.message.attributes.receiveCount;
    console.log("deliveries", deliveries);
    await (deliveries === 1 ? job.reject() : job.resendNewMessage(copy(job.message, "out.queue")));
  }),
);
for (const client of [commands, queries]) {
  const answer = (request) => {
    const outcome = text(request) === "fail" ? { executed: false, error: "refused" } : { executed: true };
    if (text(request) !== "ignore")
      client.response({ ...copy(request), id: request.id, replyChannel: request.replyChannel, ...outcome });
  };
  await client.subscribe({ channel: "work" }, handler(answer));
}
