// Two jobs run at once, and the worker crashes when only the quick one is done. Does the slow one come back?
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import stompit from "stompit";

const JOB_MS = { slow: 60_000, quick: 100 };
const url = new URL(process.env.KUBEMQ_STOMP_URL || "tcp://localhost:61613");
const connect = () => promisify(stompit.connect)({ host: url.hostname, port: Number(url.port) });

/** Starts each job as it arrives, and acknowledges it when it is done. */
function work(client, subscription, onAcknowledged) {
  client.subscribe(subscription, async (error, message) => {
    if (error) return;
    const job = await text(message);
    console.log(`  started the ${job} job`);
    await sleep(JOB_MS[job], undefined, { ref: false });
    console.log(`  finished and acknowledged the ${job} job`);
    client.ack(message, {}, { onReceipt: onAcknowledged });
  });
}

/** Takes what the queue hands out in the next three seconds. */
async function takeLeftovers(destination) {
  const client = await connect();
  const jobs = [];
  client.subscribe({ destination }, async (error, message) => error || jobs.push(await text(message)));
  await sleep(3000);
  client.disconnect();
  return jobs;
}

for (const ack of ["client", "client-individual"]) {
  console.log(`ack:${ack}`);
  const destination = `/queue/workers-${Date.now()}`;
  const worker = await connect();
  for (const job of ["slow", "quick"]) worker.send({ destination }).end(job);

  work(worker, { destination, ack }, () => worker.destroy(new Error("crashed")));
  const [error] = await once(worker, "error");
  console.log(`  the worker ${error.message}`);

  const leftovers = await takeLeftovers(destination);
  console.log(`  the next worker got: ${leftovers.join(", ") || "nothing"}`);
}
