// Runs one library's tour, and judges what it printed and what the wiretap saw.
import type { TestContext } from "node:test";
import { StompClient } from "../../support/stomp-client.ts";
import { type BackEnd, runProgram } from "./back-ends.ts";
import { type Library, STOMPJS } from "./libraries.ts";
import { type Link, startWiretap } from "./wiretap.ts";

const TOUR_LIMIT_MS = 150_000;
/** Shorter than the tour's idle spell of 35 s, and longer than any gap between a library's beats. */
const SILENCE_MS = 30_000;

const replies = (pattern: string, body: string) => [
  `/reply/tour "${body}" correlation-id:${pattern}-succeed`,
  `/reply/tour "" correlation-id:${pattern}-fail stomp-error:asked to fail`,
  `/reply/tour "" correlation-id:${pattern}-ignore stomp-error:timeout`,
];

/** What each step prints, in the order of the steps. RUN stands for the name that the tour made up. */
export const STEPS = {
  Queue: ['/queue/RUN/jobs "job 1"', '/queue/RUN/jobs "job 1" redelivered:true'],
  Events: ['/topic/RUN/garage/temperature "12"', '/topic/RUN/kitchen/temperature "21"'],
  Store: ['/topic-store/RUN/door "opened" kubemq-sequence:1', '/topic-store/RUN/door "closed" kubemq-sequence:2'],
  Command: replies("command", ""),
  Query: replies("query", "42"),
  Answer: ['/query/RUN/shout "hello"', '/reply/tour "HELLO"'],
  // The spell outlasts the ack timeout, so had the first step's ACK not counted, job 1 would come first.
  Idle: ['/queue/RUN/jobs "job 2"'],
};

export type Step = keyof typeof STEPS;

export const stepsOf = ({ cannotAnswer }: Library) => (cannotAnswer ? { ...STEPS, Answer: [] } : STEPS);

export interface Tour {
  /** The lines printed during each step. */
  printed: Record<Step, string[]>;
  version?: string;
  heartBeats: "both ways" | "none" | "one way" | "not reached";
  connections: number;
  errors: string[];
  exitCode: number | null;
  /** Everything that the program wrote, to explain a failure. */
  log: string;
}

export async function startResponderExample(t: TestContext, { grpcAddress, ports }: BackEnd) {
  const env = { KUBEMQ_GRPC_ADDRESS: grpcAddress };
  await runProgram(t, ["node", "responder.mjs"], "examples/responder", env).printed(/^Answering/m);
  // KubeMQ never says that a subscription is live, so only an answered request proves it.
  const client = await StompClient.connect(ports.stomp);
  await client.subscribe("/reply/probe");
  for (const destination of ["/command/demo", "/query/demo"]) {
    for (let timeout = 100; ; timeout *= 2) {
      await client.send(destination, "succeed", { "reply-to": "/reply/probe", timeout });
      const error = (await client.message()).headers["stomp-error"];
      if (!error) break;
      if (timeout > 5000) throw new Error(`the responder does not answer ${destination}: ${error}`);
    }
  }
  client.destroy();
}

/** Starts the Spring application, and gives the address of its WebSocket once it has reached the server. */
export async function startRelay(t: TestContext, { run, folder }: Library, stompPort: number) {
  const relay = runProgram(t, run, folder, { KUBEMQ_STOMP_URL: `tcp://127.0.0.1:${stompPort}` });
  const [, port] = await relay.printed(/Tomcat started on port (\d+)/);
  await relay.printed(/BrokerAvailabilityEvent\[available=true/);
  return { url: `ws://127.0.0.1:${port}/ws`, output: relay.output };
}

export async function takeTour(t: TestContext, library: Library, { ports }: BackEnd): Promise<Tour> {
  const overWebSocket = library.via === "websocket";
  const { port, links } = await startWiretap(t, overWebSocket ? ports.ws : ports.stomp);
  const relay = library.via === "relay" ? await startRelay(t, library, port) : undefined;
  const url = relay?.url ?? (overWebSocket ? `ws://127.0.0.1:${port}/ws` : `tcp://127.0.0.1:${port}`);
  const { run, folder } = relay ? STOMPJS : library;

  const { child, output, exited } = runProgram(t, run, folder, { KUBEMQ_STOMP_URL: url });
  const limit = setTimeout(() => child.kill("SIGKILL"), TOUR_LIMIT_MS);
  const exitCode = await exited.finally(() => clearTimeout(limit));

  const fromServer = links.map((link) => link.fromServer.text).join("");
  const printed = splitIntoSteps(output.stdout, library);
  return {
    printed,
    version: /^version:(.*)$/m.exec(fromServer)?.[1],
    heartBeats: printed.Idle.length > 0 ? heartBeatsOf(links) : "not reached",
    connections: links.length,
    errors: fromServer.match(/ERROR\n[^\0]*/g) ?? [],
    exitCode,
    log: output.stdout + output.stderr + (relay?.output.stdout ?? ""),
  };
}

function splitIntoSteps(stdout: string, library: Library) {
  const lines = stdout.replace(/\/[a-z]+-\d{13}\//g, "/RUN/").match(/^\/.*/gm) ?? [];
  const steps = Object.entries(stepsOf(library)).map(([step, { length }]) => [step, lines.splice(0, length)]);
  const printed: Tour["printed"] = Object.fromEntries(steps);
  // Nothing promises an order between two channels.
  printed.Events.sort();
  printed.Idle.push(...lines);
  return printed;
}

function heartBeatsOf(links: Link[]) {
  const silent = links
    .flatMap(({ fromClient, fromServer }) => [fromClient, fromServer])
    .map(({ longestSilenceMs }) => longestSilenceMs > SILENCE_MS);
  return silent.every(Boolean) ? "none" : silent.some(Boolean) ? "one way" : "both ways";
}
