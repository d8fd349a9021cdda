// A worker that backs off, says why a job failed, and finishes what it has when it is told to stop.
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import stompit from "stompit";

const url = new URL(process.env.KUBEMQ_STOMP_URL || "tcp://localhost:61613");
const client = await promisify(stompit.connect)({ host: url.hostname, port: Number(url.port) });
const running = new Set();

/** Stands in for real work: a job says how long it takes and how many attempts fail. */
async function run({ name, ms = 0, failures = 0 }, attempt) {
  console.log(`${name}: attempt ${attempt}`);
  await sleep(ms);
  if (attempt <= failures) throw new Error("the database is down");
  console.log(`${name}: done`);
}

async function handle(message) {
  const attempt = Number(message.headers["stompgate-deliveries"] ?? 1);
  try {
    await run(JSON.parse(await text(message)), attempt);
    client.ack(message);
  } catch (error) {
    client.nack(message, {
      "stompgate-reason": error.message,
      "stompgate-delay": Math.min(500 * 2 ** (attempt - 1), 60_000),
      "stompgate-requeue": !(error instanceof SyntaxError), // a body that does not parse never will
    });
  }
}

const destination = process.argv[2] ?? "/queue/jobs";
client.subscribe({ id: "jobs", destination, ack: "client-individual", "stompgate-prefetch": 4 }, (error, message) => {
  if (error) throw error;
  const job = handle(message).finally(() => running.delete(job));
  running.add(job);
});

process.once("SIGTERM", async () => {
  const drain = { id: "jobs", "stompgate-drain": true };
  await new Promise((onReceipt) => client.sendFrame("UNSUBSCRIBE", drain, { onReceipt }).end());
  console.log("taking no more jobs");
  await Promise.all(running);
  client.disconnect(() => console.log("stopped")); // its receipt confirms every answer before it
});
