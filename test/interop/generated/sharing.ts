// Tells a choice between equal consumers, which the brokers leave open, from one that something should have decided.
import type { Broker } from "./brokers.ts";
import { isTopic, nameIn, readsSeveralQueues } from "./destinations.ts";
import type { Delivery } from "./script.ts";

export const consumerOf = ({ client, headers }: Delivery) => `${client}/${headers.subscription}`;

/** `theirs` and `ours` are one step's deliveries, and `earlier` are both servers' of the steps before it. */
export function isOpenChoice(broker: Broker, theirs: Delivery[], ours: Delivery[], earlier: Delivery[]): boolean {
  const [onlyTheirs, onlyOurs] = [unmatched(theirs, ours), unmatched(ours, theirs)];
  const bodies = (deliveries: Delivery[]) => `${deliveries.map(({ body }) => body).sort()}`;
  if (onlyTheirs.length === 0 || bodies(onlyTheirs) !== bodies(onlyOurs)) return false;

  const moved = [...onlyTheirs, ...onlyOurs];
  const rivals = [...new Set(moved.map(consumerOf))];
  const rivalsOf = (one: Delivery) => moved.filter(({ body }) => body === one.body);
  // ActiveMQ's MESSAGE does not name its group, so the other server's copy is asked too.
  const groupOf = (one: Delivery) =>
    [one, ...rivalsOf(one)].flatMap(({ headers }) => broker.groupHeaders.map((name) => headers[name])).find(Boolean);
  const keepsItsGroup = (one: Delivery) =>
    groupOf(one) && earlier.some((each) => groupOf(each) === groupOf(one) && each.asked === one.asked);
  // Taking turns gives the same shares whoever begins.
  const shares = (deliveries: Delivery[]) =>
    `${rivals.map((rival) => deliveries.filter((each) => consumerOf(each) === rival).length).sort()}`;
  // Whether such a window has room depends on how soon the broker acknowledges for the client.
  const isRacing = moved.some((one) => one.held === 0 && windowOf(broker, one) < Infinity);
  // ActiveMQ gives a consumer that owns a group less of the rest.
  const ownsGroup = (one: Delivery) => earlier.some((each) => groupOf(each) && each.asked === one.asked);
  const mayBeUneven = isRacing || (moved.some(ownsGroup) && !moved.some(groupOf));
  return (
    moved.every((one) => rivalsOf(one).every((other) => areEquals(broker, one, other))) &&
    moved.every((one) => one.held <= windowOf(broker, one) && !keepsItsGroup(one)) &&
    (mayBeUneven || shares(theirs) === shares(ours))
  );
}

/** Who holds a message, or owns a group, shapes the rest of a script. */
export function hasConsequences(broker: Broker, theirs: Delivery[], ours: Delivery[]) {
  return [...unmatched(theirs, ours), ...unmatched(ours, theirs)].some(
    (each) => each.held > 0 || windowOf(broker, each) < Infinity || broker.groupHeaders.some((n) => n in each.headers),
  );
}

/** Those of `these` that did not go to the same consumer in `those`. */
export function unmatched(these: Delivery[], those: Delivery[]) {
  const left = [...those];
  return these.filter((one) => {
    const index = left.findIndex((other) => other.body === one.body && consumerOf(other) === consumerOf(one));
    return index < 0 || !left.splice(index, 1);
  });
}

function areEquals({ rankHeader = "", exclusiveHeader = "" }: Broker, one: Delivery, other: Delivery) {
  if (consumerOf(one) === consumerOf(other)) return true;
  const both = [one.asked, other.asked];
  if (both.some((asked) => !asked.destination || asked[exclusiveHeader] === "true")) return false;
  if (Number(one.asked[rankHeader] ?? 0) !== Number(other.asked[rankHeader] ?? 0)) return false;
  if (both.some(({ destination }) => readsSeveralQueues(destination))) return true;
  const queuesOf = ({ asked }: Delivery) => {
    const name = nameIn(asked.destination).replace(/\?.*/, "").split("::").at(-1);
    // Subscribers of a topic share only a subscription, which has one selector.
    const isSubscription = isTopic(asked.destination) && !asked.destination.includes("::");
    return [asked["x-queue-name"], isSubscription ? `${name} where ${asked.selector}` : name].filter(Boolean);
  };
  return queuesOf(one).some((queue) => queuesOf(other).includes(queue));
}

function windowOf({ windowHeaders, messagesIn }: Broker, { asked }: Delivery) {
  const size = windowHeaders.map((name) => asked[name]).find(Boolean);
  return size === undefined ? Infinity : messagesIn(Number(size));
}
