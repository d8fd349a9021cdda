// The frames that Stomp.Net 2.4.0 writes when it runs examples/csharp, for machines that cannot install it.
// It prints what that example prints, and refuses what Stomp.Net's reader would throw on or drop.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { StompClient, type TestFrame } from "../../support/stomp-client.ts";

const SHOWN = ["redelivered", "kubemq-sequence", "correlation-id", "stomp-error"];

const url = new URL(process.env.KUBEMQ_STOMP_URL as string);
const run = `csharp-${Date.now()}`;
const identity = (serial: number) => `ID:host-40000-638000000000000000-${serial}:0`;
const client = await StompClient.open(Number(url.port), url.hostname);

let commandId = 0;
let wroteSinceTick = false;

/** Every command takes a number, which is also its receipt id. Colons are escaped once CONNECT is past. */
function write(command: string, headers: Record<string, string | number>, body = "") {
  commandId++;
  wroteSinceTick = true;
  const escaped = Object.entries(headers).map(([name, value]) => [name, String(value).replaceAll(":", "\\c")]);
  client.write(command, command === "CONNECT" ? headers : Object.fromEntries(escaped), body);
}

async function call(command: string, headers: Record<string, string | number>, body = "") {
  const receipt = String(commandId + 1);
  write(command, { receipt, ...headers }, body);
  const isReceipt = (frame: TestFrame) => frame.command === "RECEIPT" && frame.headers["receipt-id"] === receipt;
  await client.until(() => client.frames.some(isReceipt), `the receipt of ${command}`);
  client.frames.splice(client.frames.findIndex(isReceipt), 1);
}

function send(destination: string, body: string, request = {}, own = {}) {
  const standard = { timestamp: Date.now(), priority: 5, persistent: "true", NMSXDeliveryMode: "true" };
  const content = { "content-length": body.length, transformation: "jms-byte" };
  return call("SEND", { destination, ...request, ...standard, ...content, ...own }, body);
}

async function subscribe(destination: string, consumer: string, last = {}) {
  const id = `${identity(1)}:${consumer}`;
  await call("SUBSCRIBE", {
    destination,
    id,
    ack: "client-individual",
    transformation: "jms-xml",
    "activemq.dispatchAsync": "True",
    "activemq.maximumPendingMessageLimit": 0,
    "activemq.prefetchSize": destination.startsWith("/topic/") ? 32766 : 1000,
    "activemq.priority": 0,
    ...last,
  });
  return id;
}

async function receive(subscription: string) {
  const { headers, text } = await client.message();
  assert.equal(headers.subscription?.replaceAll("\\c", ":"), subscription);
  assert.ok(headers["message-id"]);
  for (const name of ["priority", "timestamp", "expires"]) assert.match(headers[name] ?? "0", /^\d+$/);
  const shown = SHOWN.filter((name) => name in headers).map((name) => `${name}:${headers[name]}`);
  console.log(headers.destination, `"${text}"`, ...shown);
  return { "message-id": headers["message-id"], subscription };
}

write("CONNECT", {
  "client-id": identity(0),
  host: url.hostname,
  "accept-version": "1.0,1.1",
  "heart-beat": "10000,30000",
});
await client.next("CONNECTED");

// It beats only after a whole tick with nothing written, so a gap can be twice what it promised.
const ticker = setInterval(() => {
  if (!wroteSinceTick) client.raw("\n");
  wroteSinceTick = false;
}, 10_000);

const queue = `/queue/${run}/jobs`;
await send(queue, "job 1");
const quitter = await subscribe(queue, "1:1");
await receive(quitter);
write("UNSUBSCRIBE", { id: quitter });
const jobs = await subscribe(queue, "1:2");
write("ACK", await receive(jobs));

const temperatures = await subscribe(`/topic/${run}/*/temperature`, "1:3");
await send(`/topic/${run}/kitchen/humidity`, "60");
await send(`/topic/${run}/kitchen/temperature`, "21");
await send(`/topic/${run}/garage/temperature`, "12");
await receive(temperatures);
await receive(temperatures);

const door = `/queue//topic-store/${run}/door`;
await send(door, "opened");
await send(door, "closed");
const history = await subscribe(door, "2:1", { "activemq.retroactive": "True" });
await receive(history);
await receive(history);

const replies = await subscribe("/queue//reply/tour", "1:4");
for (const pattern of ["command", "query"]) {
  for (const wish of ["succeed", "fail", "ignore"]) {
    const request = { "reply-to": "/queue//reply/tour", "correlation-id": `${pattern}-${wish}` };
    await send(`/queue//${pattern}/demo`, wish, request, { timeout: 3000 });
    write("ACK", await receive(replies));
  }
}

// No Answer step: Stomp.Net's SUBSCRIBE has a fixed set of headers, and stompgate-responder is not among them.

await sleep(35_000);
await send(queue, "job 2");
write("ACK", await receive(jobs));
for (const id of [replies, history, temperatures, jobs]) write("UNSUBSCRIBE", { id });
write("DISCONNECT", {});
clearInterval(ticker);
client.socket.end();
