// What all the scripts that play to one server share.
import { StompClient, type TestFrame } from "../../support/stomp-client.ts";
import { brokerOf, type Profile } from "./brokers.ts";
import { newTag, tagIn } from "./private-names.ts";

/** RabbitMQ's default account. The others take anything. */
export const LOGIN = { host: "/", login: "guest", passcode: "guest" };

/** Artemis closes a connection that has been silent for a minute. */
const BEAT_MS = 10_000;

export class Server {
  readonly port: number;
  #client: StompClient;
  #beats: ReturnType<typeof setInterval>;
  #echoQueue = `/queue/echo${newTag()}`;
  #lastEcho: Promise<void> = Promise.resolve();
  #nextEcho: Promise<void> | undefined;
  #deadLetters = new Map<string, TestFrame[]>();

  constructor(port: number, client: StompClient) {
    this.port = port;
    this.#client = client;
    this.#beats = setInterval(() => client.raw("\n"), BEAT_MS);
  }

  static async open(profile: Profile, port: number) {
    const server = new Server(port, await StompClient.connect(port, LOGIN));
    await server.#client.subscribe(server.#echoQueue, { id: "echo" });
    for (const queue of brokerOf(profile).deadLetterQueues) await server.#client.subscribe(queue, { id: queue });
    return server;
  }

  /**
   * Passes a new message through a queue. A server that is starved or collecting garbage is as quiet as one that has
   * finished, but is slow to do this. Callers share the trips.
   */
  echo(): Promise<void> {
    this.#nextEcho ??= this.#lastEcho.then(() => {
      this.#lastEcho = this.#nextEcho as Promise<void>;
      this.#nextEcho = undefined;
      return this.#sendEcho();
    });
    return this.#nextEcho;
  }

  async #sendEcho() {
    const { frames } = this.#client;
    this.#client.write("SEND", { destination: this.#echoQueue }, "echo");
    await this.#client.until(() => frames.some(({ text }) => text === "echo"), `an echo from port ${this.port}`);
    for (const frame of frames.splice(0)) {
      const tag = tagIn(frame.text);
      if (tag) this.#deadLetters.set(tag, [...(this.#deadLetters.get(tag) ?? []), frame]);
    }
  }

  takeDeadLetters(tag: string) {
    const frames = this.#deadLetters.get(tag) ?? [];
    this.#deadLetters.delete(tag);
    return frames;
  }

  close() {
    clearInterval(this.#beats);
    this.#client.destroy();
  }
}
