// A tour of Stompgate with stompit.
import { EventEmitter, on } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import stompit from "stompit";

const SHOWN = ["redelivered", "kubemq-sequence", "correlation-id", "stomp-error"];

const url = new URL(process.env.KUBEMQ_STOMP_URL || "tcp://localhost:61613");
const run = `stompit-${Date.now()}`;

const client = await promisify(stompit.connect)({
  host: url.hostname,
  port: Number(url.port),
  connectHeaders: { "heart-beat": "10000,10000" },
  // Its default of 1024 bytes is less than a header may hold, and a longer line ends the connection.
  maxLineLength: 16_384,
});

const inbox = new EventEmitter();
const arrived = on(inbox, "message");

function subscribe(destination, headers) {
  client.subscribe({ destination, ...headers }, async (error, message) => {
    if (error) inbox.emit("error", error);
    // stompit reads nothing more from the socket until this body has been read.
    else inbox.emit("message", message, await text(message));
  });
}

function send(destination, body, headers) {
  client.send({ destination, "content-length": Buffer.byteLength(body), ...headers }).end(body);
}

async function receive() {
  const [message, body] = (await arrived.next()).value;
  const shown = SHOWN.filter((name) => name in message.headers).map((name) => `${name}:${message.headers[name]}`);
  console.log(message.headers.destination, `"${body}"`, ...shown);
  return { message, body };
}

// A queue: refuse a job, get it again, and accept it.
const jobs = `/queue/${run}/jobs`;
subscribe(jobs, { ack: "client-individual" });
send(jobs, "job 1");
client.nack((await receive()).message);
client.ack((await receive()).message);

// Events: * stands for one segment, so the humidity does not arrive.
subscribe(`/topic/${run}/*/temperature`);
send(`/topic/${run}/kitchen/humidity`, "60");
send(`/topic/${run}/kitchen/temperature`, "21");
send(`/topic/${run}/garage/temperature`, "12");
await receive();
await receive();

// The store: send first, and replay afterwards.
const door = `/topic-store/${run}/door`;
send(door, "opened");
send(door, "closed");
subscribe(door, { "start-from": "first" });
await receive();
await receive();

// Commands and queries: a failure or a timeout is a reply with a stomp-error header.
subscribe("/reply/tour");
for (const pattern of ["command", "query"]) {
  for (const wish of ["succeed", "fail", "ignore"]) {
    const headers = { "reply-to": "/reply/tour", "correlation-id": `${pattern}-${wish}`, timeout: "3000" };
    send(`/${pattern}/demo`, wish, headers);
    await receive();
  }
}

// Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
const shout = `/query/${run}/shout`;
subscribe(shout, { "stompgate-responder": "true" });
send(shout, "hello", { "reply-to": "/reply/tour" });
const request = await receive();
send(request.message.headers["reply-to"], request.body.toUpperCase());
await receive();

console.log("Idle for 35 s, on heart-beats alone");
await sleep(35_000);
send(jobs, "job 2");
client.ack((await receive()).message);
client.disconnect();
