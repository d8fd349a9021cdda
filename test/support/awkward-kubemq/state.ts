import { Code, ConnectError } from "@connectrpc/connect";
import type { EventReceive, QueuesDownstreamRequest, Subscribe } from "../../../gen/kubemq_pb.ts";
import { AwkwardQueue } from "./queue.ts";

export interface AwkwardOptions {
  /** How long the server takes for what a real one does in a second. */
  secondMs?: number;
  maxMessageBytes?: number;
  /** The commercial server may lack QueuesInfo. */
  queuesInfo?: boolean;
}

export const DENIED = "Error 412: access denied to resource";

export function internal(text: string) {
  return new ConnectError(text, Code.Internal);
}

/** What the server keeps across a restart, what it has been asked, and the faults that a test has ordered. */
export class State {
  secondMs: number;
  queues = new Map<string, AwkwardQueue>();
  stores = new Map<string, Partial<EventReceive>[]>();
  cursors = new Map<string, number>();

  subscriptions: Subscribe[] = [];
  downstream: QueuesDownstreamRequest[] = [];
  /** The number of messages in each sending call. */
  batches: number[] = [];
  /** The DelaySeconds of each queue message. */
  delays: number[] = [];
  /** Things that would have harmed a real server. */
  abuses: string[] = [];
  outlets = new Set<Outlet<unknown>>();

  denied = new Set<string>();
  /** Queues whose writes fail for now. */
  failing = new Set<string>();
  /** Store sequences to drop once, as for a slow reader. */
  dropSequences = new Set<number>();
  /** What goes wrong with the next queue batches. */
  batchFaults: ("never answered" | "silently unwritten")[] = [];

  constructor(secondMs: number) {
    this.secondMs = secondMs;
  }

  queue(channel: string) {
    if (!this.queues.has(channel)) this.queues.set(channel, new AwkwardQueue(Math.min(this.secondMs, 1000) / 10));
    return this.queues.get(channel) as AwkwardQueue;
  }

  store(channel: string) {
    if (!this.stores.has(channel)) this.stores.set(channel, []);
    return this.stores.get(channel) as Partial<EventReceive>[];
  }

  problemOf({ ClientID, Channel, Metadata, Body }: Sent) {
    if (this.denied.has(Channel)) return DENIED;
    if (this.failing.has(Channel)) return "stan: publish ack timeout";
    if (/[;:\t\r\n]|^\.|\.\./.test(Channel)) this.abuses.push(`published to ${JSON.stringify(Channel)}`);
    if (ClientID === "") return "Error 101: invalid clientID value, cannot be empty";
    if (Channel === "") return "Error 102: invalid channel value, cannot be empty";
    if (/[*>]/.test(Channel)) return "Error 107: invalid channel value, no wildcards are allowed";
    if (Metadata === "" && Body.length === 0) return "Error 110: invalid message, cannot be empty";
    return undefined;
  }
}

interface Sent {
  ClientID: string;
  Channel: string;
  Metadata: string;
  Body: Uint8Array;
}

/** The server's side of a stream. It says nothing, not even headers, before its first message. */
export class Outlet<T> {
  #items: T[] = [];
  #wake = () => {};
  #ended = false;
  #onEnd: () => void;

  constructor(state: State, signal: AbortSignal, onEnd: () => void) {
    state.outlets.add(this);
    this.#onEnd = () => {
      state.outlets.delete(this);
      onEnd();
    };
    signal.addEventListener("abort", () => this.end());
    if (signal.aborted) queueMicrotask(() => this.end());
  }

  get ended() {
    return this.#ended;
  }

  push(item: T) {
    this.#items.push(item);
    this.#wake();
  }

  /** Ends the stream with the status OK. */
  end() {
    if (this.#ended) return;
    this.#ended = true;
    this.#onEnd();
    this.#wake();
  }

  async *[Symbol.asyncIterator]() {
    while (!this.#ended) {
      if (this.#items.length > 0) yield* this.#items.splice(0);
      else await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }
}
