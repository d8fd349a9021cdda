// One connection of a script's client: it turns steps into frames, and remembers what it has been given.
import type { StompClient, TestFrame } from "../../support/stomp-client.ts";
import { type Headers, omit, type Step } from "./script.ts";

/** A program that forwards a message leaves out the headers that belong to its delivery. */
const OF_THE_DELIVERY = [
  "destination",
  "message-id",
  "subscription",
  "ack",
  "content-length",
  "receipt",
  "transaction",
];

export interface Outgoing {
  command: string;
  /** In the script's words. */
  headers: Headers;
  /** Taken from a MESSAGE, so already as they go on the wire. */
  copied?: Headers;
  body?: string;
}

export class Actor {
  readonly client: StompClient;
  readonly version: string;
  #subscriptions = new Map<string, Headers>();
  #received: TestFrame[] = [];
  #held: TestFrame[] = [];
  /** What the open transaction has settled, which the client holds again after an ABORT. */
  #transaction: TestFrame[] | undefined;

  constructor(client: StompClient, version: string) {
    this.client = client;
    this.version = version;
  }

  escape(value: string) {
    if (this.version === "1.0") return value.replaceAll("\n", " ");
    return value.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll(":", "\\c");
  }

  receive(message: TestFrame) {
    const { subscription } = message.headers;
    const asked = this.#subscriptions.get(subscription) ?? {};
    this.#received.push(message);
    if (asked.ack?.startsWith("client") && message.headers.browser !== "end") this.#held.push(message);
    return { asked, held: this.#held.filter(({ headers }) => headers.subscription === subscription).length };
  }

  /** Returns no frames if the step has nothing to act on. */
  framesFor(step: Step): Outgoing[] {
    const command = step.do.toUpperCase();
    const headers = this.#transaction ? { ...step.headers } : omit(step.headers, "transaction");
    switch (step.do) {
      case "send":
        return (step.body ?? "m").split(" ").map((body) => ({ command, headers, body }));
      case "reply": {
        const requests = this.#received.filter((each) => "reply-to" in each.headers);
        const copied = { destination: choose(requests, step)?.headers["reply-to"] as string };
        return requests.length > 0 ? [{ command: "SEND", headers, copied, body: step.body }] : [];
      }
      case "forward": {
        const message = choose(this.#received, step);
        const copied = omit(message?.headers, ...OF_THE_DELIVERY);
        return message ? [{ command: "SEND", headers, copied, body: step.body }] : [];
      }
      case "subscribe":
        if (this.#subscriptions.has(headers.id)) return [];
        this.#subscriptions.set(headers.id, headers);
        return [{ command, headers }];
      case "unsubscribe":
        this.#held = this.#held.filter((each) => each.headers.subscription !== headers.id);
        return this.#subscriptions.delete(headers.id) ? [{ command, headers }] : [];
      case "ack":
      case "nack":
        return this.#settle(command, headers, choose(this.#held, step));
      case "begin":
        if (this.#transaction) return [];
        this.#transaction = [];
        return [{ command, headers: { transaction: "t" } }];
      case "commit":
      case "abort":
        return this.#endTransaction(command);
      default:
        throw new Error(`no step is called ${step.do}`);
    }
  }

  #settle(command: string, headers: Headers, message: TestFrame | undefined): Outgoing[] {
    if (!message) return [];
    const { subscription, ack, "message-id": id } = message.headers;
    const isCumulative = this.#subscriptions.get(subscription)?.ack === "client";
    const upToIt = this.#held.slice(0, this.#held.indexOf(message) + 1);
    const settled = isCumulative ? upToIt.filter((each) => each.headers.subscription === subscription) : [message];
    this.#held = this.#held.filter((each) => !settled.includes(each));
    if (headers.transaction) this.#transaction?.push(...settled);
    const copied = { "1.0": { "message-id": id }, "1.1": { "message-id": id, subscription } }[this.version];
    return [{ command, headers, copied: (copied as Headers) ?? { id: ack ?? id }, body: message.text }];
  }

  #endTransaction(command: string): Outgoing[] {
    if (!this.#transaction) return [];
    if (command === "ABORT") {
      const again = this.#transaction.filter(({ headers }) => this.#subscriptions.has(headers.subscription));
      this.#held = this.#received.filter((each) => this.#held.includes(each) || again.includes(each));
    }
    this.#transaction = undefined;
    return [{ command, headers: { transaction: "t" } }];
  }
}

/** The order of arrival is partly left open, so it must not decide which message a step means. */
function choose(messages: TestFrame[], { nth = 0 }: Step): TestFrame | undefined {
  const keyOf = ({ headers, text }: TestFrame) => `${headers.subscription} ${text} ${headers.destination}`;
  return messages.toSorted((one, other) => keyOf(one).localeCompare(keyOf(other)))[nth % messages.length];
}
