// Takes a script's steps on one server, and writes down what the clients saw after each.
import { setTimeout as sleep } from "node:timers/promises";
import { StompClient, type TestFrame } from "../../support/stomp-client.ts";
import { Actor, type Outgoing } from "./actor.ts";
import { readsSeveralQueues } from "./destinations.ts";
import { PrivateNames, tagIn } from "./private-names.ts";
import { frameText, type Headers, type Observation, type Step, startsTimer } from "./script.ts";
import { LOGIN, type Server } from "./server.ts";

export interface Pace {
  /** No frame says that nothing more is coming, so a step ends after this much silence. */
  quietMs: number;
  /** How much longer a step lasts while one server has done what the other has not. */
  lingerMs: number;
  shortMs: number;
  /** How long a `wait` goes on after `shortMs`. */
  lagMs: number;
  /** A frame that has had no answer for this long will have none. */
  patienceMs: number;
}

const BEAT_MS = 250;

export class Playing {
  #server: Server;
  #pace: Pace;
  #hasSharedNames: boolean;
  #names: PrivateNames;
  #actors = new Map<string, Actor>();
  #lastConnect = new Map<string, Headers>();
  #beating: StompClient[] = [];
  #beats = setInterval(() => this.#beating.map((client) => client.raw("\n")), BEAT_MS);
  #hasTimers = false;
  #readsDeadLetters = false;
  #hasClosed = false;
  #seen!: Observation;

  constructor(server: Server, pace: Pace, hasSharedNames: boolean) {
    this.#server = server;
    this.#pace = pace;
    this.#hasSharedNames = hasSharedNames;
    this.#names = new PrivateNames(pace.shortMs);
  }

  /** The observation grows if `settle` is called again. */
  async take(step: Step): Promise<Observation> {
    this.#seen = { wrote: [], deliveries: [], refused: {} };
    this.#hasTimers ||= startsTimer(step);
    if (await this.#act(step, step.client ?? "a")) await this.settle();
    return this.#seen;
  }

  /** Returns true if something may follow from the step. */
  async #act(step: Step, name: string): Promise<boolean> {
    if (step.do === "wait") {
      this.#seen.wrote.push("(the short times pass)");
      if (this.#hasTimers) await sleep(this.#pace.shortMs + this.#pace.lagMs);
      return true;
    }
    if (step.do === "read dead letters") {
      this.#seen.wrote.push("(the dead-letter queues are read)");
      this.#readsDeadLetters = true;
      return true;
    }
    if (step.do === "disconnect" || step.do === "drop") return this.#leave(name, step.do);
    if (step.do === "connect") {
      if (await this.#leave(name, "disconnect")) await this.settle();
      await this.#connect(name, step.headers ?? {});
      return false;
    }
    const mayConnect = ["send", "subscribe", "begin"].includes(step.do);
    if (mayConnect && !this.#actors.has(name)) await this.#connect(name, this.#lastConnect.get(name) ?? {});
    this.#hasClosed ||= step.do === "unsubscribe";
    const actor = this.#actors.get(name);
    const frames = actor?.framesFor(step) ?? [];
    for (const frame of frames) await this.#write(name, actor as Actor, frame);
    return frames.length > 0;
  }

  async #connect(name: string, given: Headers) {
    const client = await StompClient.open(this.#server.port);
    const headers = { "accept-version": "1.2", ...given };
    this.#seen.wrote.push(`${name}: ${frameText("CONNECT", headers)}`);
    client.write("CONNECT", { ...LOGIN, ...mapValues(headers, (value) => this.#names.fillIn(value, "")) });
    await this.#answer(client, () => true);
    const answer = client.frames.shift();
    if (answer?.command !== "CONNECTED") {
      this.#seen.refused[name] = this.#wordsOf(answer);
      return client.destroy();
    }
    this.#seen.connected = this.#names.comparable(answer.headers);
    this.#actors.set(name, new Actor(client, answer.headers.version ?? "1.0"));
    this.#lastConnect.set(name, given);
    if (given["heart-beat"]) this.#beating.push(client);
  }

  async #leave(name: string, how: "disconnect" | "drop") {
    const actor = this.#actors.get(name);
    if (!actor) return false;
    if (how === "drop") this.#seen.wrote.push(`${name}: (drops the socket)`);
    else await this.#write(name, actor, { command: "DISCONNECT", headers: {} });
    this.#close(name);
    return true;
  }

  async #write(name: string, actor: Actor, { command, headers, copied = {}, body: word = "" }: Outgoing) {
    const { client } = actor;
    if (client.ended || client.frames.some((frame) => frame.command === "ERROR")) return;
    const isSend = command === "SEND";
    const shown = { ...(isSend && this.#names.comparable(copied)), ...headers };
    this.#seen.wrote.push(`${name}: ${frameText(command, shown, this.#names.strip(word))}`);
    const body = isSend ? this.#names.body(word) : "";
    const onWire = { ...copied, ...mapValues(headers, (value) => actor.escape(this.#names.fillIn(value, body))) };
    // RabbitMQ keeps this receipt until the COMMIT.
    if (isSend && headers.transaction) return client.write(command, onWire, body);
    // With a receipt, ActiveMQ opens the window late, and may forget to wake the queues of a list or wildcard.
    if (command === "SUBSCRIBE" && readsSeveralQueues(headers.destination)) return client.write(command, onWire);
    client.write(command, { ...onWire, receipt: "r" }, body);
    await this.#answer(client, (frame) => frame.command !== "MESSAGE");
    const receipt = client.frames.findIndex((frame) => frame.command === "RECEIPT");
    if (receipt >= 0) client.frames.splice(receipt, 1);
  }

  async #answer(client: StompClient, isAnswer: (frame: TestFrame) => boolean) {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const isLate = await Promise.race([
      client.until(() => client.ended || client.frames.some(isAnswer), "an answer").catch(() => true),
      new Promise((resolve) => {
        timer = setTimeout(resolve, this.#pace.patienceMs, true);
      }),
    ]);
    clearTimeout(timer);
    if (isLate) this.#seen.unanswered = true;
  }

  async settle() {
    this.#collect();
    do {
      // Any byte carries TCP's acknowledgement, for which ActiveMQ would hold its next frame back for 40 ms.
      for (const { client } of this.#actors.values()) client.raw("\n");
      // Nothing shows when a broker has let go of the id and queues of a connection or subscription that has closed.
      for (let rounds = this.#hasClosed ? 3 : 1; rounds > 0; rounds--) {
        await sleep(this.#pace.quietMs);
        await this.#server.echo();
      }
      this.#hasClosed = false;
    } while (this.#collect());
  }

  /** Returns true if anything has happened since the last call. */
  #collect() {
    const count = () => this.#seen.deliveries.length + Object.keys(this.#seen.refused).length;
    const before = count();
    const deadLetters = this.#readsDeadLetters ? this.#server.takeDeadLetters(this.#names.tag) : [];
    for (const frame of deadLetters) this.#note("dead letters", frame);
    for (const [name, actor] of this.#actors) {
      const frames = actor.client.frames.splice(0);
      const error = frames.find(({ command }) => command === "ERROR");
      for (const frame of error ? frames.slice(0, frames.indexOf(error)) : frames) {
        const isAnothers = this.#hasSharedNames && tagIn(frame.text) !== this.#names.tag;
        if (frame.command === "MESSAGE" && !isAnothers) this.#note(name, frame, actor.receive(frame));
      }
      if (!error && !actor.client.ended) continue;
      // Some brokers leave the connection open after an ERROR, and Stompgate never does.
      this.#seen.refused[name] = this.#wordsOf(error);
      this.#close(name);
    }
    return count() > before;
  }

  #close(name: string) {
    this.#actors.get(name)?.client.destroy();
    this.#actors.delete(name);
    this.#hasClosed = true;
  }

  #note(client: string, { headers, text }: TestFrame, subscription = { asked: {}, held: 0 }) {
    const comparable = this.#names.comparable(headers, text);
    this.#seen.deliveries.push({ client, body: this.#names.strip(text), headers: comparable, ...subscription });
  }

  #wordsOf(error: TestFrame | undefined) {
    if (!error) return "closed with no ERROR";
    return this.#names.strip(`${error.headers.message} | ${error.text.split("\n")[0]}`).slice(0, 200);
  }

  close() {
    clearInterval(this.#beats);
    for (const { client } of this.#actors.values()) client.destroy();
  }
}

function mapValues(headers: Headers, change: (value: string) => string): Headers {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, change(`${value}`)]));
}
