// Transactions and durable subscriptions, with clients that reconnect by themselves. Movers take each job from one
// queue and send it to two others and to a topic, so in the end each of those has every job exactly once.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { bodyOf } from "../support/checker.ts";
import { eventually } from "../support/eventually.ts";
import { StompClient, type TestFrame } from "../support/stomp-client.ts";
import { Peer } from "./peer.ts";
import { MIB, type Random, randomFrom, range, SEED } from "./support.ts";
import type { ServerProcess } from "./targets.ts";

const SOURCE = "/queue/source";
const TOPIC = "/topic/news";
const SINKS = ["/queue/sink/left", "/queue/sink/right"];
const SELECTORS = { online: undefined, selective: "colour = 'red'", offline: undefined };
type Durable = keyof typeof SELECTORS;

/** An event, or one try at moving a job. */
interface Item {
  readonly name: string;
  readonly size: number;
  readonly colour: string;
  readonly job?: string;
  /** `asked` once its SEND or COMMIT is written. */
  state: "withheld" | "asked" | "confirmed";
  /** How often each reader got it. */
  readonly seen: Map<string, number>;
  /** The readers whose ACK got a RECEIPT. */
  readonly doneBy: Set<string>;
}

export class Ledger {
  readonly counts = { jobs: 0, commits: 0, unconfirmedCommits: 0, aborts: 0, events: 0, largeEvents: 0 };
  readonly #server: ServerProcess;
  readonly errors = new Map<string, number>();
  readonly #id = crypto.randomUUID();
  readonly #faults: string[] = [];
  readonly #items = new Map<string, Item>();
  readonly #unconfirmedJobs = new Set<string>();
  readonly #peers = new Set<Peer>();
  readonly #actors: Promise<void>[] = [];
  #producing = true;
  #running = true;

  constructor(server: ServerProcess) {
    this.#server = server;
  }

  /** Call while the server is up. */
  async start() {
    for (const name of Object.keys(SELECTORS) as Durable[]) {
      const client = await this.#server.connect({ "client-id": name });
      await client.call("SUBSCRIBE", subscriptionOf(name));
      await client.call("DISCONNECT");
    }
    this.#act("producer", (peer, random) => this.#produce(peer, random));
    this.#act("publisher", (peer, random) => this.#publish(peer, random));
    for (const index of range(2)) this.#act(`mover${index}`, (peer, random) => this.#move(peer, random));
    for (const name of ["online", "selective"] as const)
      this.#act(name, (peer) => this.#read(peer, name, subscriptionOf(name)));
  }

  progress() {
    const { commits, events } = this.counts;
    return eventually(() => this.counts.commits > commits + 5 && this.counts.events > events + 5, "progress");
  }

  /** Nobody reads the two until the end, so no moment may find one ahead. */
  async assertSinksLevel() {
    const [left, right] = await this.#server.channels("queues", "sink");
    assert.equal(left?.depth, right?.depth, "a transaction is seen in part");
  }

  async stop() {
    this.#running = false;
    for (const peer of this.#peers) peer.client.destroy();
    await Promise.all(this.#actors);
  }

  /** Call once the server is up for good. Takes all that it still has, and gives the verdict. */
  async drain() {
    const server = this.#server;
    this.#producing = false;
    await this.#until(() => this.#unconfirmedJobs.size);
    await this.#until(() => server.queued("source"));
    await this.stop();
    this.#running = true;
    for (const name of Object.keys(SELECTORS) as Durable[])
      this.#act(name, (peer) => this.#read(peer, name, subscriptionOf(name)));
    for (const destination of SINKS)
      this.#act("sink", (peer) => this.#read(peer, destination, { id: 0, destination, ack: "client-individual" }));
    await this.#until(() => server.queued(""));
    await this.stop();
    this.#judge();
    assert.deepEqual([this.#faults.slice(0, 5), [...this.errors]], [[], []]);
    return this.counts;
  }

  #judge() {
    const moves = new Map<string, number>();
    for (const { name, colour, job, state, seen } of this.#items.values()) {
      const once = ["offline", ...(job ? SINKS : [])];
      const readers = [...once, "online", ...(colour === "red" ? ["selective"] : [])];
      const isKept = state === "confirmed" || seen.size > 0;
      if (state === "withheld" && isKept) this.#faults.push(`${name} came with no COMMIT`);
      if (isKept && String([...seen.keys()].sort()) !== String(readers.sort()))
        this.#faults.push(`${name} (${state}) went to [${[...seen.keys()]}], not [${readers}]`);
      if (once.some((reader) => Number(seen.get(reader)) > 1)) this.#faults.push(`${name} is kept twice`);
      if (job && isKept) moves.set(job, (moves.get(job) ?? 0) + 1);
      if (job && state === "asked") this.counts.unconfirmedCommits++;
    }
    for (const job of range(this.counts.jobs).map((index) => `j${index + 1}`))
      if (moves.get(job) !== 1) this.#faults.push(`${job} was moved ${moves.get(job) ?? 0} times`);
  }

  /** Gives up only when the count stops changing. */
  async #until(left: () => number | Promise<number>) {
    for (let count = await left(); count > 0; count = await left())
      await eventually(async () => (await left()) !== count, `${count} more of ${left}`);
  }

  #act(name: string, play: (peer: Peer, random: Random) => unknown) {
    const random = randomFrom(SEED * 1000 + this.#actors.length);
    const live = async () => {
      for (; this.#running; await sleep(10)) {
        const { port } = this.#server;
        const client = port && (await StompClient.connect(port, { "client-id": name }).catch(() => undefined));
        if (!client) continue;
        const peer = new Peer(client, this.errors);
        this.#peers.add(peer);
        if (this.#running) await play(peer, random);
        while (this.#running && !peer.gone) await sleep(10);
        client.destroy();
        this.#peers.delete(peer);
      }
    };
    this.#actors.push(live());
  }

  /** What got no receipt is sent again, and its id keeps that from making a second copy. */
  async #produce(peer: Peer, random: Random) {
    const send = (job: string) => {
      this.#unconfirmedJobs.add(job);
      const headers = { destination: SOURCE, job, "stompgate-dedup-id": this.#id + job };
      peer.ask("SEND", headers, () => void this.#unconfirmedJobs.delete(job));
    };
    for (const job of [...this.#unconfirmedJobs]) send(job);
    for (; !peer.gone && this.#producing; await sleep(5))
      for (let burst = random.below(5); burst >= 0 && peer.waiting < 50; burst--) send(`j${++this.counts.jobs}`);
  }

  async #publish(peer: Peer, random: Random) {
    for (; !peer.gone && this.#producing; await sleep(5)) {
      for (let burst = random.below(5); burst >= 0 && peer.waiting < 50; burst--) {
        const item = this.#newItem(random);
        item.state = "asked";
        const confirm = () => {
          item.state = "confirmed";
          this.counts[item.size > MIB ? "largeEvents" : "events"]++;
        };
        peer.ask("SEND", headersOf(item, TOPIC), confirm, bodyOf(item));
      }
    }
  }

  #move(peer: Peer, random: Random) {
    const attempt = ({ headers }: TestFrame, commits: boolean) => {
      const item = this.#newItem(random, headers.job);
      const transaction = item.name;
      peer.client.write("BEGIN", { transaction });
      peer.client.write("ACK", { transaction, id: headers.ack });
      for (const destination of [SINKS[0], TOPIC, SINKS[1]])
        peer.client.write("SEND", { transaction, ...headersOf(item, destination) }, bodyOf(item));
      if (!commits) return peer.ask("ABORT", { transaction }, () => void this.counts.aborts++);
      item.state = "asked";
      peer.ask("COMMIT", { transaction }, () => {
        item.state = "confirmed";
        this.counts.commits++;
      });
    };
    peer.onMessage = (message) => {
      if (random.chance(0.1)) attempt(message, false);
      attempt(message, true);
    };
    peer.ask("SUBSCRIBE", { id: 0, destination: SOURCE, ack: "client-individual", "stompgate-prefetch": 8 });
  }

  #read(peer: Peer, reader: string, subscription: Record<string, string | number>) {
    peer.onMessage = ({ headers, body }) => {
      const item = this.#items.get(headers.item);
      if (!item || !body.equals(bodyOf(item))) this.#faults.push(`${headers.item} is invented or corrupted`);
      if (item?.doneBy.has(reader)) this.#faults.push(`${item.name} came to ${reader} after its ACK`);
      item?.seen.set(reader, (item.seen.get(reader) ?? 0) + 1);
      peer.ask("ACK", { id: headers.ack }, () => void item?.doneBy.add(reader));
    };
    peer.ask("SUBSCRIBE", subscription);
  }

  #newItem(random: Random, job?: string) {
    const name = `i${this.#items.size}`;
    const size = random.chance(0.001) ? 2 * MIB + 1 : random.below(300);
    const colour = random.pick(["red", "blue"]);
    const item: Item = { name, size, colour, job, state: "withheld", seen: new Map(), doneBy: new Set() };
    this.#items.set(name, item);
    return item;
  }
}

function subscriptionOf(name: Durable) {
  const selector = SELECTORS[name];
  const named = { "activemq.subscriptionName": name };
  return { id: 0, destination: TOPIC, ack: "client-individual", ...named, ...(selector && { selector }) };
}

function headersOf({ name, size, colour }: Item, destination: string) {
  return { destination, item: name, colour, "content-length": size };
}
