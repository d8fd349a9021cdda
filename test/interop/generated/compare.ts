// Compares two playings of the same steps.
import type { Broker } from "./brokers.ts";
import { readsSeveralQueues } from "./destinations.ts";
import type { Delivery, Headers, Observation, Step } from "./script.ts";
import { consumerOf, hasConsequences, isOpenChoice, unmatched } from "./sharing.ts";

export interface Difference {
  /** Names no client, message or value, so that it lasts while the script shrinks. */
  kind: string;
  /** The script with its ending, and the place in it. */
  steps: Step[];
  index: number;
  step: Step;
  theirs: Observation;
  ours: Observation;
  /** Set where the same frame came from both, and this header differs. */
  header?: HeaderDifference;
}

export interface HeaderDifference {
  command: "CONNECTED" | "MESSAGE";
  name: string;
  theirs: string | undefined;
  ours: string | undefined;
  /** The broker's frame, and the SUBSCRIBE that it answers. */
  frame: Headers;
  body: string;
  asked: Headers;
}

export interface Comparison {
  differences: Difference[];
  /** An open choice was made in two ways, and the steps after it could not be compared. */
  hasForked: boolean;
}

/** Goes on past headers that differ. After any other difference the servers are in different states, so it stops. */
export function compare(broker: Broker, steps: Step[], allTheirs: Observation[], allOurs: Observation[]): Comparison {
  const differences: Difference[] = [];
  let isShuffled = false;
  const givenBack = new Set<string>();
  for (const [index, step] of steps.entries()) {
    const [theirs, ours] = [allTheirs[index], allOurs[index]];
    const place = { steps, index, step, theirs, ours };
    // These steps choose among what the client has received.
    if (isShuffled && (step.do === "reply" || step.do === "forward")) return { differences, hasForked: true };
    const earlier = allTheirs.slice(0, index).flatMap(({ deliveries }) => deliveries);
    const isOpen = isOpenChoice(broker, theirs.deliveries, ours.deliveries, earlier);
    const parting = answersDiffer(step, theirs, ours) ?? (isOpen ? undefined : deliveriesDiffer(step, theirs, ours));
    if (parting) {
      differences.push({ kind: `${step.draining ? "drain" : step.do}: ${parting}`, ...place });
      break;
    }
    const lost = [...Object.keys(theirs.refused), ...(step.do === "drop" ? [step.client] : [])];
    for (const { client, body, held } of earlier) if (held > 0 && lost.includes(client)) givenBack.add(body);
    for (const header of headersThatDiffer(theirs, ours)) {
      if (header.name === broker.racesAfterLoss && givenBack.has(header.body)) continue;
      const how = header.ours === undefined ? "is missing" : header.theirs === undefined ? "is surplus" : "differs";
      differences.push({ kind: `${header.command}'s ${header.name} ${how}`, ...place, header });
    }
    if (isOpen && hasConsequences(broker, theirs.deliveries, ours.deliveries)) return { differences, hasForked: true };
    isShuffled ||= isOpen;
  }
  return { differences, hasForked: false };
}

function answersDiffer(step: Step, theirs: Observation, ours: Observation) {
  if (step.draining) return;
  if (Object.keys(ours.refused).some((client) => !(client in theirs.refused))) return "only we refuse";
  if (Object.keys(theirs.refused).some((client) => !(client in ours.refused))) return "only the broker refuses";
  if (theirs.unanswered !== ours.unanswered) return `${ours.unanswered ? "we do" : "the broker does"} not answer`;
}

function deliveriesDiffer(step: Step, { deliveries: theirs }: Observation, { deliveries: ours }: Observation) {
  const [missing, surplus] = [unmatched(theirs, ours).length, unmatched(ours, theirs).length];
  if (missing && surplus) return "we deliver other messages, or to other consumers";
  if (missing || surplus) return `we deliver ${missing ? "fewer" : "more"}`;
  // A broker may notice an expiry at any time, so dead letters have no order.
  if (step.do === "read dead letters") return;
  const bodies = (deliveries: Delivery[]) => `${inStreams(deliveries).map(({ body }) => body)}`;
  if (bodies(theirs) !== bodies(ours)) return "we deliver in another order";
}

/** Keeps the order within each subscription and queue, and forgets the order between them. */
export function inStreams(deliveries: Delivery[]) {
  const streamOf = (each: Delivery) =>
    `${consumerOf(each)} ${readsSeveralQueues(each.asked.destination) ? each.headers.destination : ""}`;
  return deliveries.toSorted((one, other) => streamOf(one).localeCompare(streamOf(other)));
}

function headersThatDiffer(theirs: Observation, ours: Observation): HeaderDifference[] {
  const between = (command: HeaderDifference["command"], frame: Headers, other: Headers, asked = {}, body = "") =>
    Object.keys({ ...frame, ...other })
      .filter((name) => frame[name] !== other[name])
      .map((name) => ({ command, name, theirs: frame[name], ours: other[name], frame, body, asked }));
  const left = inStreams(ours.deliveries);
  const ofMessages = inStreams(theirs.deliveries).flatMap((one) => {
    const copies = left.filter((other) => other.body === one.body && consumerOf(other) === consumerOf(one));
    const twin = copies.find(({ headers }) => JSON.stringify(headers) === JSON.stringify(one.headers)) ?? copies[0];
    if (!twin) return [];
    left.splice(left.indexOf(twin), 1);
    return between("MESSAGE", one.headers, twin.headers, one.asked, one.body);
  });
  const haveConnected = theirs.connected && ours.connected;
  return [...(haveConnected ? between("CONNECTED", theirs.connected, ours.connected) : []), ...ofMessages];
}
