// Turns a seed into a script. Each script dwells on one or two destinations and a few rows of the tables, which it uses
// again and again: features that are drawn afresh for each frame would seldom meet.

import type { PlacedRow as Row } from "../../../src/profiles/tables.ts";
import { type Random, randomFrom, range } from "../../faults/support.ts";
import { type Broker, brokerOf, type Profile } from "./brokers.ts";
import { feedersOf, nameIn, readsSeveralQueues } from "./destinations.ts";
import { drawDestination, drawRow, ROWS, weighted } from "./rows.ts";
import { type Headers, LENGTH, omit, type Script, type Step, startsTimer } from "./script.ts";

const SELECTORS = ["colour = 'red'", "colour <> 'red'", "total > 10", "colour LIKE 'b%' OR total IS NULL"];
const BURSTS = [1, 1, 1, 2, 3, 4];
/** These steps must fit in one `SHORT`. */
const STEPS_BETWEEN_WAITS = 6;
const MAX_WAITS = 2;

/** A destination, and the headers that nearly all its frames repeat, as a queue's arguments must. */
interface Place {
  destination: string;
  subscribe: Headers;
  send: Headers;
}

/** What the generator expects of a client, if nothing is refused. */
interface Client {
  name: string;
  connect: Headers;
  isConnected: boolean;
  inTransaction: boolean;
  subscriptions: Map<Place, Headers>;
  earlier: Map<Place, Headers>;
  /** The places where a message may have reached it. */
  fed: Set<Place>;
}

export function generate(profile: Profile, seed: number): Script {
  return { steps: new Author(profile, randomFrom(Math.imul(seed, 0x2c1b3c6d))).write() };
}

class Author {
  #steps: Step[] = [];
  #messages = 0;
  #filled = new Set<Place>();
  #profile: Profile;
  #broker: Broker;
  #random: Random;
  #rows: Row[];
  #places: Place[];
  #clients: Client[];
  #uses: Record<"selectors" | "windows" | "transactions" | "replies" | "rivals", boolean>;

  constructor(profile: Profile, random: Random) {
    this.#profile = profile;
    this.#broker = brokerOf(profile);
    this.#random = random;
    const { chance, below } = random;
    this.#uses = {
      selectors: chance(profile === "rabbitmq" ? 0.05 : 0.25),
      windows: chance(0.35),
      transactions: chance(0.35),
      replies: chance(0.2),
      rivals: chance(0.4),
    };
    this.#rows = range(1 + below(4)).map(() => drawRow(random, profile, ({ on }) => on !== "destination"));
    if (this.#uses.rivals) {
      const { rankHeader, exclusiveHeader, groupHeaders } = this.#broker;
      const deciding = ROWS[profile].filter(({ name }) =>
        [rankHeader, exclusiveHeader, ...groupHeaders].includes(name),
      );
      this.#rows.push(...deciding.filter(() => chance(0.4)));
    }
    this.#places = [this.#place("orders", 0.35)];
    // A plain place keeps the script alive if the broker refuses the other.
    const isPlain = /^\/(queue|topic)\/orders$/.test(this.#places[0].destination);
    if (chance(isPlain ? 0.4 : 0.7)) this.#places.push(this.#place(chance(0.4) ? "mail" : "orders", isPlain ? 0.4 : 1));
    this.#clients = ["a", "b", "c"].slice(0, 2 + below(2)).map((name) => this.#client(name));
  }

  write() {
    const length = 14 + this.#random.below(12);
    let waits = 0;
    let timerAt = -1;
    // RabbitMQ drops a dead letter whose queue has not been made.
    if (this.#places.some(({ send }) => "x-dead-letter-routing-key" in send)) {
      this.#add(this.#clients[0], "send", { headers: { destination: "/queue/mail" }, body: this.#bodies(1) });
    }
    while (this.#steps.length < length) {
      this.#act(this.#random.pick(this.#clients));
      if (timerAt < 0) timerAt = this.#steps.findIndex(startsTimer);
      if (timerAt < 0 || this.#steps.length - timerAt < STEPS_BETWEEN_WAITS) continue;
      if (++waits > MAX_WAITS) break;
      // A queue's time to live, or a forwarded header, can start a timer at any later step.
      timerAt = this.#steps.push({ do: "wait" });
    }
    return this.#steps;
  }

  #place(word: string, plainness: number): Place {
    const { chance, pick } = this.#random;
    const combination = word === "orders" && chance(0.25) ? pick(this.#broker.combinations) : undefined;
    const plain = chance(plainness) ? pick(["/queue/", "/queue/", "/topic/"]) : undefined;
    const prefix = combination?.prefix ?? plain;
    const destination = prefix === undefined ? drawDestination(this.#random, this.#profile) : prefix + word;
    const declaring = this.#rows.filter(({ name }) => this.#declares(name) && chance(0.8));
    const declared = Object.fromEntries(declaring.map(({ name, examples }) => [name, pick(examples)]));
    return {
      destination,
      subscribe: { ...declared, ...combination?.subscribe },
      send: { ...declared, ...combination?.send },
    };
  }

  /** A header that both SEND and SUBSCRIBE read describes the queue, and is refused if it changes. */
  #declares(header: string) {
    return ["SEND", "SUBSCRIBE"].every((on) => ROWS[this.#profile].some((row) => row.on === on && row.name === header));
  }

  #client(name: string): Client {
    const { chance, pick } = this.#random;
    const connect: Headers = { "accept-version": pick(["1.0", "1.1", "1.2", "1.2"]), ...this.#drawn("CONNECT") };
    const needsId = this.#places.some(({ subscribe }) => /subscription-?name/i.test(Object.keys(subscribe).join()));
    if (chance(needsId ? 0.9 : 0.5)) connect["client-id"] ??= `mail-${name}`;
    const state = { subscriptions: new Map(), earlier: new Map(), fed: new Set<Place>() };
    return { name, connect, isConnected: false, inTransaction: false, ...state };
  }

  #drawn(command: Row["on"]): Headers {
    const { chance, pick } = this.#random;
    const isRare = ({ name, treatment }: Row) =>
      treatment === "refused" || (command !== "UNSUBSCRIBE" && this.#declares(name));
    const rows = this.#rows.filter((row) => row.on === command && chance(isRare(row) ? 0.15 : 0.6));
    return Object.fromEntries(rows.map(({ name, examples }) => [name, pick(examples)]));
  }

  #add(client: Client, action: Step["do"], rest: Partial<Step> = {}) {
    if (!client.isConnected) this.#steps.push({ do: "connect", client: client.name, headers: client.connect });
    client.isConnected = true;
    this.#steps.push({ do: action, client: client.name, ...rest });
  }

  #act(client: Client) {
    const { pick, below, chance } = this.#random;
    const uses = this.#uses;
    const place = pick(this.#places);
    const readers = this.#clients.filter(({ subscriptions }) => subscriptions.has(place)).length;
    // When a client leaves, its other subscription to the same name could take what the first one gives back.
    const isReading = [...client.subscriptions.keys()].some((each) => overlap(each, place));
    const holds = [...client.fed].some((each) => (client.subscriptions.get(each)?.ack ?? "auto") !== "auto");
    const canNack = client.connect["accept-version"] !== "1.0";
    const settle = (action: "ack" | "nack") => {
      const headers = { ...(action === "nack" && this.#drawn("NACK")), ...this.#transaction(client) };
      this.#add(client, action, { nth: below(4), headers });
    };
    const end = () => {
      this.#add(client, !client.inTransaction ? "begin" : chance(0.7) ? "commit" : "abort");
      client.inTransaction = !client.inTransaction;
    };
    weighted<() => unknown>(this.#random, [
      [() => this.#send(client, place), readers > 0 ? 5 : 2],
      [() => this.#subscribe(client, place), isReading ? 0 : readers === 0 ? 8 : uses.rivals ? 6 : 0.3],
      [() => settle("ack"), holds ? 5 : 0],
      [() => settle("nack"), holds ? (canNack ? 3 : 0.1) : 0],
      [end, uses.transactions ? 2.5 : 0],
      [() => this.#unsubscribe(client, place), client.subscriptions.has(place) ? 0.8 : 0],
      [() => this.#leave(client), client.subscriptions.size > 0 ? 1.5 : client.inTransaction ? 0.3 : 0],
      [() => this.#passOn(client, "reply", {}), uses.replies && client.fed.size > 0 ? 4 : 0],
      [() => this.#passOn(client, "forward", { destination: this.#feeder(place) }), client.fed.size > 0 ? 0.8 : 0],
    ])();
  }

  #transaction(client: Client): Headers {
    return client.inTransaction && this.#random.chance(0.8) ? { transaction: "t" } : {};
  }

  #feeder({ destination }: Place) {
    const { chance, pick } = this.#random;
    const feeders = feedersOf(destination);
    if (chance(0.06)) return pick(["/queue/", "/topic/", ""]) + nameIn(feeders[0]);
    return chance(0.5) ? feeders[0] : pick(feeders);
  }

  #bodies(count: number) {
    return range(count)
      .map(() => `m${++this.#messages}`)
      .join(" ");
  }

  #send(client: Client, place: Place) {
    const { chance, pick } = this.#random;
    const headers: Headers = {
      destination: chance(0.01) ? place.destination : this.#feeder(place),
      ...this.#drawn("SEND"),
      ...(chance(0.95) && place.send),
      ...this.#transaction(client),
    };
    if (chance(0.3)) headers["content-length"] = LENGTH;
    if (chance(0.05)) headers.note = pick(["a:b", "two words", "é", "", "back\\slash"]);
    if (this.#uses.selectors || this.#rows.some(({ name }) => name.endsWith("selector"))) {
      if (chance(0.9)) headers.colour = pick(["red", "red", "blue"]);
      if (chance(0.7)) headers.total = pick(["5", "50"]);
    }
    if (this.#uses.replies) headers["reply-to"] ??= pick(["/temp-queue/mail", "/temp-queue/mail", "/queue/mail"]);
    // RabbitMQ subscribes the sender by itself.
    if (headers["reply-to"]?.startsWith("/temp-") && this.#profile !== "rabbitmq" && !this.#awaitsReplies(client)) {
      this.#add(client, "subscribe", { headers: { id: "replies", destination: headers["reply-to"] } });
    }
    // Timers that end in the same millisecond fire in any order.
    const count = startsTimer({ do: "send", headers: omit(headers, ...Object.keys(place.send)) }) ? 1 : pick(BURSTS);
    this.#add(client, "send", { headers, body: this.#bodies(count) });
    this.#filled.add(place);
    for (const each of this.#clients) if (each.subscriptions.has(place)) each.fed.add(place);
  }

  #awaitsReplies({ name, isConnected }: Client) {
    const own = this.#steps.filter(({ client }) => client === name);
    const sinceConnect = own.slice(own.findLastIndex((step) => step.do === "connect"));
    return isConnected && sinceConnect.some(({ headers }) => headers?.id === "replies");
  }

  #passOn(client: Client, action: "reply" | "forward", headers: Headers) {
    const rest = { nth: this.#random.below(4), body: this.#bodies(1) };
    this.#add(client, action, { headers: { ...headers, ...this.#transaction(client) }, ...rest });
  }

  #subscribe(client: Client, place: Place) {
    const { chance, pick } = this.#random;
    const { windowHeaders } = this.#broker;
    let headers: Headers = {
      id: `${client.name}${this.#places.indexOf(place)}`,
      destination: chance(0.5) ? place.destination : pick(place.destination.split(",")),
      ...(chance(0.85) && { ack: pick(["auto", "client", "client", "client-individual", "client-individual"]) }),
      ...(this.#uses.selectors && chance(0.6) && { selector: pick(SELECTORS) }),
      ...(this.#uses.windows && chance(0.8) && { [windowHeaders[0]]: pick(["1", "1", "2"]) }),
      ...this.#drawn("SUBSCRIBE"),
      ...(chance(0.95) && place.subscribe),
    };
    if (readsSeveralQueues(headers.destination)) {
      // A window, a browser or a cumulative ACK would make much of the order between queues, which is left open.
      headers = omit(headers, ...windowHeaders, "browser", "activemq.browser");
      if (headers.ack === "client") headers.ack = "client-individual";
      // A message that was sent to a list has one id in all its queues, so ActiveMQ's ACK could mean any copy.
      if (headers.destination.includes(",")) headers.ack = "auto";
    }
    if (chance(0.75)) headers = client.earlier.get(place) ?? headers;
    this.#add(client, "subscribe", { headers });
    client.subscriptions.set(place, headers);
    client.earlier.set(place, headers);
    if (this.#filled.has(place)) client.fed.add(place);
  }

  #unsubscribe(client: Client, place: Place) {
    const asked = client.subscriptions.get(place) as Headers;
    // Repeating these headers is how a durable subscription is removed.
    const removing = ROWS[this.#profile].filter(({ on, name }) => on === "UNSUBSCRIBE" && name in asked);
    const repeated = this.#random.chance(0.4) && Object.fromEntries(removing.map(({ name }) => [name, asked[name]]));
    this.#add(client, "unsubscribe", { headers: { id: asked.id, ...this.#drawn("UNSUBSCRIBE"), ...repeated } });
    client.subscriptions.delete(place);
    client.fed.delete(place);
  }

  #leave(client: Client) {
    this.#add(client, this.#random.pick(["disconnect", "drop"] as const));
    Object.assign(client, { isConnected: false, inTransaction: false, subscriptions: new Map(), fed: new Set() });
  }
}

function overlap(one: Place, other: Place) {
  const wordsOf = ({ destination, subscribe }: Place): string[] =>
    `${destination} ${subscribe["x-queue-name"]}`.match(/orders|mail/g) ?? [];
  return one === other || wordsOf(one).some((word) => wordsOf(other).includes(word));
}
