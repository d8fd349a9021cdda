// A tour of Stompgate with @stomp/stompjs, over WebSocket. In a browser, set brokerURL in place of webSocketFactory.
import { EventEmitter, on, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@stomp/stompjs";
import WebSocket from "ws";

const SHOWN = ["redelivered", "kubemq-sequence", "correlation-id", "stomp-error"];

const url = process.env.KUBEMQ_STOMP_URL || "ws://localhost:15674/ws";
const run = `stompjs-${Date.now()}`;

const inbox = new EventEmitter();
const arrived = on(inbox, "message");
const deliver = (message) => inbox.emit("message", message);

// Heart-beats are on by default, at 10 s each way.
const client = new Client({
  webSocketFactory: () => new WebSocket(url, ["v12.stomp"]),
  onConnect: () => inbox.emit("connected"),
  onStompError: (frame) => inbox.emit("error", new Error(`${frame.headers.message}: ${frame.body}`)),
  onWebSocketError: (event) => inbox.emit("error", event.error),
});
client.activate();
await once(inbox, "connected");

async function receive() {
  const [message] = (await arrived.next()).value;
  const shown = SHOWN.filter((name) => name in message.headers).map((name) => `${name}:${message.headers[name]}`);
  console.log(message.headers.destination, `"${message.body}"`, ...shown);
  return message;
}

// A queue: refuse a job, get it again, and accept it.
const jobs = `/queue/${run}/jobs`;
client.subscribe(jobs, deliver, { ack: "client-individual" });
client.publish({ destination: jobs, body: "job 1" });
(await receive()).nack();
(await receive()).ack();

// Events: * stands for one segment, so the humidity does not arrive.
client.subscribe(`/topic/${run}/*/temperature`, deliver);
client.publish({ destination: `/topic/${run}/kitchen/humidity`, body: "60" });
client.publish({ destination: `/topic/${run}/kitchen/temperature`, body: "21" });
client.publish({ destination: `/topic/${run}/garage/temperature`, body: "12" });
await receive();
await receive();

// The store: send first, and replay afterwards.
const door = `/topic-store/${run}/door`;
client.publish({ destination: door, body: "opened" });
client.publish({ destination: door, body: "closed" });
client.subscribe(door, deliver, { "start-from": "first" });
await receive();
await receive();

// Commands and queries: a failure or a timeout is a reply with a stomp-error header.
client.subscribe("/reply/tour", deliver);
for (const pattern of ["command", "query"]) {
  for (const wish of ["succeed", "fail", "ignore"]) {
    const headers = { "reply-to": "/reply/tour", "correlation-id": `${pattern}-${wish}`, timeout: "3000" };
    client.publish({ destination: `/${pattern}/demo`, body: wish, headers });
    await receive();
  }
}

// Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
const shout = `/query/${run}/shout`;
client.subscribe(shout, deliver, { "stompgate-responder": "true" });
client.publish({ destination: shout, body: "hello", headers: { "reply-to": "/reply/tour" } });
const request = await receive();
client.publish({ destination: request.headers["reply-to"], body: request.body.toUpperCase() });
await receive();

console.log("Idle for 35 s, on heart-beats alone");
await sleep(35_000);
client.publish({ destination: jobs, body: "job 2" });
(await receive()).ack();
await client.deactivate();
