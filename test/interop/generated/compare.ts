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
  /** Set where only one server still had this message when the script was over. */
  leftover?: { at: "theirs" | "ours"; delivery: Delivery };
  /** Set where the same messages came in another order. */
  isOfOrder?: boolean;
  /** Set on any other difference, after which the servers are in different states. */
  isParting?: boolean;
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

/** Goes on until the servers part. */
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
    const ourEarlier = allOurs.slice(0, index).flatMap(({ deliveries }) => deliveries);
    const isOpen = isOpenChoice(broker, theirs.deliveries, ours.deliveries, [...earlier, ...ourEarlier]);
    const add = (what: string, details: Partial<Difference>) =>
      differences.push({
        kind: `${step.draining && step.do !== "read dead letters" ? "drain" : step.do}: ${what}`,
        ...place,
        ...details,
      });
    const missing = isOpen ? [] : unmatched(theirs.deliveries, ours.deliveries);
    const surplus = isOpen ? [] : unmatched(ours.deliveries, theirs.deliveries);
    const parting = step.draining ? undefined : (answersDiffer(theirs, ours) ?? countsDiffer(missing, surplus));
    if (parting) {
      add(parting, { isParting: true });
      break;
    }
    for (const delivery of missing) add("we deliver fewer", { leftover: { at: "theirs", delivery } });
    for (const delivery of surplus) add("we deliver more", { leftover: { at: "ours", delivery } });
    const orderOf = ({ deliveries }: Observation, others: Delivery[]) =>
      `${inStreams(deliveries.filter((each) => !others.includes(each))).map(({ body }) => body)}`;
    // A broker may notice an expiry at any time, so dead letters have no order.
    const isReordered =
      !isOpen && step.do !== "read dead letters" && orderOf(theirs, missing) !== orderOf(ours, surplus);
    if (isReordered) add("we deliver in another order", { isOfOrder: true });
    const lost = [...Object.keys(theirs.refused), ...(step.do === "drop" ? [step.client] : [])];
    for (const { client, body, held } of earlier) if (held > 0 && lost.includes(client)) givenBack.add(body);
    for (const header of headersThatDiffer(theirs, ours)) {
      if (header.name === broker.racesAfterLoss && givenBack.has(header.body)) continue;
      const how = header.ours === undefined ? "is missing" : header.theirs === undefined ? "is surplus" : "differs";
      differences.push({ kind: `${header.command}'s ${header.name} ${how}`, ...place, header });
    }
    if (isOpen && hasConsequences(broker, theirs.deliveries, ours.deliveries)) return { differences, hasForked: true };
    // A cumulative ACK would now settle different messages.
    if (isReordered && theirs.deliveries.some(({ asked }) => asked.ack === "client"))
      return { differences, hasForked: true };
    isShuffled ||= isOpen;
  }
  return { differences, hasForked: false };
}

function answersDiffer(theirs: Observation, ours: Observation) {
  if (Object.keys(ours.refused).some((client) => !(client in theirs.refused))) return "only we refuse";
  if (Object.keys(theirs.refused).some((client) => !(client in ours.refused))) return "only the broker refuses";
  if (theirs.unanswered !== ours.unanswered) return `${ours.unanswered ? "we do" : "the broker does"} not answer`;
}

function countsDiffer({ length: missing }: Delivery[], { length: surplus }: Delivery[]) {
  if (missing && surplus) return "we deliver other messages, or to other consumers";
  if (missing || surplus) return `we deliver ${missing ? "fewer" : "more"}`;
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
    // Some headers always differ, so of several copies the most alike is the twin.
    const distance = ({ headers }: Delivery) => between("MESSAGE", one.headers, headers).length;
    const [twin] = copies.toSorted((first, second) => distance(first) - distance(second));
    if (!twin) return [];
    left.splice(left.indexOf(twin), 1);
    return between("MESSAGE", one.headers, twin.headers, one.asked, one.body);
  });
  const haveConnected = theirs.connected && ours.connected;
  return [...(haveConnected ? between("CONNECTED", theirs.connected, ours.connected) : []), ...ofMessages];
}
