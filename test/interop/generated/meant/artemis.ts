// Where Stompgate means to differ from Artemis.
import type { Difference } from "../compare.ts";
import { hasWildcard } from "../destinations.ts";
import { type Headers, omit, type Step } from "../script.ts";
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable, withoutHeaders } from "./rule.ts";

const WINDOWS = ["consumer-window-size", "activemq.prefetchSize"];
const DELAYS = ["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_TIME"];
const GROUPS = ["JMSXGroupID", "_AMQ_GROUP_ID"];
const NO_LOCAL = ["no-local", "activemq.noLocal"];

const unprefixed = (destination = "") => destination.replace(/^\/(queue|topic)\//, "");
const addressOf = (destination = "") => unprefixed(destination).split("::")[0];
const has = ({ headers = {} }: Step, names: string[]) => names.some((name) => name in headers);
const soFar = ({ steps, index }: Difference) => steps.slice(0, index + 1);
const isSend = (step: Step) => ["send", "forward", "reply"].includes(step.do);
const onlyTheyRefuse = ({ step, theirs, ours }: Difference) =>
  `${step.client}` in ours.refused ? undefined : theirs.refused[`${step.client}`];

function typeOf({ headers = {}, do: action }: Step) {
  const byPrefix = { queue: "ANYCAST", topic: "MULTICAST" }[headers.destination?.split("/")[1]];
  return headers[action === "subscribe" ? "subscription-type" : "destination-type"] ?? byPrefix;
}

/** Changes the headers of some steps. Returns nothing if there are none. */
function changing(steps: Step[], isCause: (step: Step) => unknown, change: (headers: Headers) => Headers) {
  if (steps.some(isCause))
    return steps.map((step) => (isCause(step) ? { ...step, headers: change(step.headers ?? {}) } : step));
}

/** Whether the step has a transaction that the client had not committed by the end of `steps`. */
function isUncommitted(step: Step, at: number, steps: Step[]) {
  const end = steps.slice(at).find((each) => each.client === step.client && /commit|abort|connect|drop/.test(each.do));
  return step.headers?.transaction && end?.do !== "commit";
}

export const ARTEMIS: Meant[] = [
  ...COMMON,
  refusedByTable("artemis"),
  {
    title: "A NACK makes a dead letter, which a subscriber of `DLQ` gets",
    because: "Artemis takes a NACK for an ACK, and the message is lost",
    leftover: ({ at, delivery }) => at === "ours" && delivery.headers["stompgate-dead-cause"] === "rejected",
  },
  {
    title: "An ACK or NACK in a transaction takes effect at the COMMIT, and not at all after an ABORT",
    because: "Artemis settles the message at once, so it is lost if the transaction fails",
    without: (difference, steps) =>
      !difference.header &&
      soFar(difference).some((step, at, all) => step.do.endsWith("ack") && isUncommitted(step, at, all)) &&
      withoutHeaders(withoutHeaders(steps, "ack", "transaction"), "nack", "transaction"),
  },
  {
    title: "A message that a consumer has had before always has `redelivered:true`",
    because: "Artemis says `false` for most of what an UNSUBSCRIBE or a closed connection gave back",
    header: ({ name, theirs, ours }, difference) =>
      name === "redelivered" &&
      theirs === "false" &&
      ours === "true" &&
      soFar(difference).some((step) => step.do === "subscribe" && /client/i.test(`${step.headers?.ack}`)),
  },
  {
    title:
      "A MESSAGE's `destination` has the prefix and `::queue` that its subscriber wrote, and a sender's `timestamp` is the only one. There is no `__AMQ_CID` or `_AMQ_ORIG_MESSAGE_ID`",
    because: "Artemis uses the sender's prefix, sends two timestamps, and shows its inner ids",
    header: ({ name, theirs, ours }) =>
      (name === "destination" && addressOf(theirs) === addressOf(ours)) ||
      (name === "timestamp" && theirs === "<time>" && ours === "5") ||
      (["__AMQ_CID", "_AMQ_ORIG_MESSAGE_ID"].includes(name) && ours === undefined),
  },
  {
    title: "A MULTICAST subscriber reads the topic, even if a queue has the same name",
    because: "Artemis quietly makes it one more consumer of the queue, where it takes the workers' messages",
    without(difference, steps) {
      const anycast = soFar(difference).flatMap((step) => [
        ...(typeOf(step) === "ANYCAST" && !step.draining ? [addressOf(step.headers?.destination)] : []),
        ...(step.headers?.["reply-to"]?.startsWith("/queue/") ? [addressOf(step.headers["reply-to"])] : []),
      ]);
      const isCause = (step: Step) =>
        step.do === "subscribe" &&
        anycast.includes(addressOf(step.headers?.destination)) &&
        (typeOf(step) === "MULTICAST" ||
          (!typeOf(step) && /subscri\w+-?name/i.test(Object.keys(step.headers ?? {}).join())));
      return !difference.header && soFar(difference).some(isCause) && steps.filter((step) => !isCause(step));
    },
  },
  {
    title:
      "An address's ANYCAST queues share its messages by demand, and `address::queue` reaches that queue even if another address made it",
    because:
      "Artemis deals messages out in turn, also to a queue that nobody reads, and drops what is sent to a queue by the wrong address",
    without(difference, steps) {
      const named = soFar(difference).filter(({ headers }) => headers?.destination?.includes("::"));
      const plain = soFar(difference).filter((step) => !step.draining);
      const isAnycast = (name: string) =>
        plain.some(
          (step) =>
            (typeOf(step) === "ANYCAST" && unprefixed(step.headers?.destination) === name) ||
            step.headers?.["reply-to"] === `/queue/${name}`,
        );
      if (difference.header || named.length === 0) return;
      const [address, queue] = unprefixed(named[0].headers?.destination).split("::");
      const renaming = (from: RegExp, to: string) =>
        changing(
          steps,
          ({ headers }) => from.test(`${headers?.destination}`),
          (headers) => ({ ...headers, destination: headers.destination.replace(from, to) }),
        );
      const isUsedAlone = soFar(difference).some(({ headers }) => unprefixed(headers?.destination) === queue);
      if (queue === "mail" && (isUsedAlone || isAnycast(queue))) return renaming(/::mail$/, "::mail2");
      if (!named.some((step) => typeOf(step) === "ANYCAST")) return;
      const isToAddress = (step: Step) => !step.draining && unprefixed(step.headers?.destination) === address;
      const inPlace = (headers: Headers) => ({ ...headers, destination: `${headers.destination}::${queue}` });
      return soFar(difference).some(isToAddress) && changing(steps, isToAddress, inPlace);
    },
  },
  {
    title:
      "Order is kept within a group, but other messages may pass a group's backlog. With a selector or `no-local`, a group's messages come one at a time, and wait behind one that does not match",
    because: "A group's next message is ready only once its first has a consumer",
    without(difference, steps) {
      const isFiltered = soFar(difference).some(
        (step) => step.do === "subscribe" && has(step, ["selector", ...NO_LOCAL]),
      );
      const hasWindow = soFar(difference).some((step) => has(step, WINDOWS));
      const { isOfOrder, theirs, ours, header } = difference;
      const ofGroup = (group: string, { deliveries }: Difference["ours"]) =>
        deliveries
          .filter(({ headers }) => headers._AMQ_GROUP_ID === group)
          .map(({ client, body }) => `${client} ${body}`)
          .sort((one, other) => one[0].localeCompare(other[0]))
          .join();
      const keepsOrder = ["g", "h"].every((group) => ofGroup(group, theirs) === ofGroup(group, ours));
      if (header || (isOfOrder ? !keepsOrder : !isFiltered && !hasWindow)) return;
      return soFar(difference).some((step) => has(step, GROUPS)) && withoutHeaders(steps, "send", ...GROUPS);
    },
  },
  {
    title:
      "A delayed event goes to whoever subscribes when it is due. An event that expires before it reaches a queue is dropped",
    because:
      "A topic holds one copy until it is published. Artemis makes each subscriber's at the SEND, and moves those that expire to `ExpiryQueue`",
    leftover: ({ at, delivery: { headers, body } }, { steps }) =>
      at === "theirs" &&
      headers.destination.endsWith("ExpiryQueue") &&
      headers._AMQ_ORIG_ROUTING_TYPE !== "1" &&
      (headers._AMQ_ORIG_QUEUE === "<made up>" ||
        steps.some((step) => step.body?.split(" ").includes(body) && step.headers?.expires === "1")),
    without(difference, steps) {
      const isCause = (step: Step) => step.do === "send" && has(step, DELAYS) && typeOf(step) !== "ANYCAST";
      const first = soFar(difference).findIndex(isCause);
      const isJoined =
        first >= 0 &&
        soFar(difference)
          .slice(first)
          .some((step) => step.do === "subscribe");
      return !difference.header && isJoined && changing(steps, isCause, (headers) => omit(headers, ...DELAYS));
    },
  },
  {
    title:
      "Some things work that fail in Artemis: a window with `ack:auto`, a NACK in STOMP 1.0, a new delay on a message that had one, and `no-local` in a transaction",
    because: "Artemis stalls the subscription for good, sends an ERROR, or passes over the header",
    without(difference, steps) {
      const { step, header } = difference;
      const before = soFar(difference);
      if (step.do === "nack" && onlyTheyRefuse(difference)?.includes("Invalid STOMP frame"))
        return steps.filter((each) => each.do !== "nack" || each.client !== step.client);
      const isDelayedAgain = (each: Step) => has(each, DELAYS) && has(each, ["_AMQ_SCHED_DELIVERY"]);
      if ((!header || header.name === "_AMQ_SCHED_DELIVERY") && before.some(isDelayedAgain))
        return withoutHeaders(steps, "send", "_AMQ_SCHED_DELIVERY");
      if (header) return;
      const stalls = (each: Step) =>
        each.do === "subscribe" && (each.headers?.ack ?? "auto") === "auto" && has(each, WINDOWS);
      if (before.some(stalls)) return changing(steps, stalls, (headers) => omit(headers, ...WINDOWS));
      const skipping = before.filter((each) => has(each, NO_LOCAL)).map(({ client }) => client);
      const isUnmarked = (each: Step) => isSend(each) && skipping.includes(each.client) && has(each, ["transaction"]);
      return before.some(isUnmarked) && changing(steps, isUnmarked, (headers) => omit(headers, "transaction"));
    },
  },
  {
    title:
      "RabbitMQ's and Classic's own forms of name, and a message that would expire before its delay ends, get an ERROR",
    because: "Artemis accepts them, and the messages never reach the consumer that was meant",
    without({ step, theirs, ours }, steps) {
      const words = `${step.client}` in theirs.refused ? "" : (ours.refused[`${step.client}`] ?? "");
      if (words.includes("would expire before")) return withoutHeaders(steps, "send", "expires");
      const named = /^invalid destination \| Cannot use "(\/(?:exchange|amq\/queue)\/[^"]*)"/.exec(words)?.[1];
      const isRefused = named || (words.includes("ANYCAST wildcard") && hasWildcard(`${step.headers?.destination}`));
      return Boolean(isRefused) && steps.filter((each) => each.headers?.destination !== step.headers?.destination);
    },
  },
];
