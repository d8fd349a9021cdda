// Plays a script to one server, and writes down what a client could tell from the answers.
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/eventually.ts";
import { StompClient, type TestFrame } from "../../support/stomp-client.ts";
import { GUEST, type Profile } from "./brokers.ts";

/** No frame says that nothing more is coming, so a surplus is given this long to show itself. */
const QUIET_MS = 300;

export type Headers = Record<string, string | number>;

export interface Script {
  title: string;
  play(stage: Stage): Promise<unknown>;
}

export const INDIVIDUAL = { ack: "client-individual" };
/** Each broker ignores the other's spelling. */
export const prefetch = (count: number) => ({ "activemq.prefetchSize": count, "prefetch-count": count });

export class Stage {
  readonly transcript: string[] = [];
  /** No other script uses it. The transcript has `N` in its place. */
  readonly name: string;
  readonly queue: string;
  readonly topic: string;
  /** For how many frames to wait, where the brokers differ. */
  readonly profile: Profile;
  #port: number;
  #clients: StompClient[] = [];

  constructor(profile: Profile, port: number, name: string) {
    this.profile = profile;
    this.#port = port;
    this.name = name;
    this.queue = `/queue/${name}`;
    // To Artemis, a queue and a topic of one name are one address.
    this.topic = `/topic/${name}${profile === "artemis" ? "-topic" : ""}`;
  }

  async connect(headers: Headers = {}) {
    const client = await StompClient.open(this.#port);
    this.#clients.push(client);
    return client.handshake({ ...GUEST, ...headers });
  }

  /** A new connection with one subscription. */
  async subscriber(destination: string, headers: Headers = {}, connectHeaders: Headers = {}) {
    const client = await this.connect(connectHeaders);
    await client.subscribe(destination, headers);
    return client;
  }

  /** Sends each word as a message, from a connection that does nothing else. */
  async send(destination: string, words: string, headers: Headers = {}) {
    const client = await this.connect();
    for (const word of words.split(" ")) await client.send(destination, word, headers);
    client.destroy();
  }

  /** ActiveMQ lets go of a connection's subscriptions and id only after the receipt. */
  async leave(client: StompClient) {
    await client.call("DISCONNECT");
    client.destroy();
    await sleep(QUIET_MS);
  }

  note(label: string, value: unknown) {
    this.transcript.push(`${label}: ${value}`.replaceAll(this.name, "N"));
  }

  /** Waits for that many frames, and takes any surplus with them. */
  async take(client: StompClient, count: number) {
    await client
      .until(() => client.frames.length >= count, `${count} frames`)
      .catch((error) => {
        throw new Error(`${error.message}, with ${client.frames.length}`);
      });
    await sleep(QUIET_MS);
    return client.frames.splice(0);
  }

  /** Takes frames, and notes their bodies and the named headers. */
  async see(label: string, client: StompClient, count: number, ...shown: string[]) {
    const frames = await this.take(client, count);
    this.note(label, frames.map((frame) => describe(frame, shown)).join(", ") || "nothing");
    return frames;
  }

  /** The same, where no order is promised. */
  async seeAll(label: string, client: StompClient, count: number, ...shown: string[]) {
    const lines = (await this.take(client, count)).map((frame) => describe(frame, shown));
    this.note(label, lines.sort().join(", ") || "nothing");
  }

  /** Notes how that many messages were split, whichever consumer got which share. */
  async seeShares(clients: StompClient[], count: number) {
    await eventually(() => clients.flatMap(({ frames }) => frames).length >= count, `${count} frames`);
    const shares = await Promise.all(clients.map((client) => this.take(client, 0)));
    this.note("shares", shares.map((frames) => frames.map(({ text }) => text).join("") || "nothing").sort());
  }

  /** Notes whether the work met an ERROR, whose wording is each server's own. */
  async attempt(label: string, work: () => Promise<unknown>) {
    try {
      await work();
      this.note(label, "accepted");
    } catch (error) {
      if ((error as { actual?: string }).actual !== "ERROR") throw error;
      this.note(label, "refused");
    }
  }

  close() {
    for (const client of this.#clients) client.destroy();
  }
}

export function answer(client: StompClient, command: "ACK" | "NACK", message: TestFrame, headers: Headers = {}) {
  return client.call(command, { id: message.headers.ack, ...headers });
}

function describe({ command, headers, text }: TestFrame, shown: string[]) {
  if (command === "RECEIPT") return `RECEIPT ${headers["receipt-id"]}`;
  if (command !== "MESSAGE") return command;
  return [text, ...shown.filter((name) => name in headers).map((name) => `${name}=${headers[name]}`)].join(" ");
}

export interface Transcript {
  lines: string[];
  /** Why the script stopped short. */
  failure: string | undefined;
}

export async function transcriptOf(script: Script, profile: Profile, port: number, name: string): Promise<Transcript> {
  const stage = new Stage(profile, port, name);
  const failure = await script.play(stage).then(
    () => undefined,
    (error: Error) => error.message.split("\n")[0],
  );
  stage.close();
  return { lines: stage.transcript, failure };
}
