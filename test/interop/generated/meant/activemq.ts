// Where Stompgate means to differ from ActiveMQ Classic.
import { type Difference, inStreams } from "../compare.ts";
import { hasWildcard } from "../destinations.ts";
import { type Delivery, type Headers, type Observation, omit, type Step } from "../script.ts";
import { consumerOf, unmatched } from "../sharing.ts";
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable, withoutHeaders } from "./rule.ts";

const DURABLE = "activemq.subscriptionName";
const WINDOW = "activemq.prefetchSize";
const EXCLUSIVE = "activemq.exclusive";
const RETROACTIVE = "activemq.retroactive";
const GROUP = "JMSXGroupID";
const DROPPED = "closed with no ERROR";

/** The words with which only the broker refused the step's client, or "". */
function theirRefusal({ step: { client = "" }, theirs, ours }: Difference) {
  return client in ours.refused ? "" : (theirs.refused[client] ?? "");
}

const ourRefusal = (difference: Difference) =>
  theirRefusal({ ...difference, theirs: difference.ours, ours: difference.theirs });

const onlyTheirs = ({ theirs, ours }: Difference) => unmatched(theirs.deliveries, ours.deliveries);
const onlyOurs = ({ theirs, ours }: Difference) => unmatched(ours.deliveries, theirs.deliveries);

function changed(steps: Step[], action: Step["do"], change: (headers: Headers) => Headers): Step[] {
  return steps.map((step) => (step.do === action ? { ...step, headers: change(step.headers ?? {}) } : step));
}

/** Takes a header out of the SUBSCRIBE frames that `is` picks. */
function withoutOnSome(steps: Step[], name: string, is: (headers: Headers) => boolean) {
  return changed(steps, "subscribe", (headers) => (is(headers) ? omit(headers, name) : headers));
}

const isEvent = (destination = "") => /^\/(temp-)?topic\//.test(destination);
const isBrowser = (headers: Headers) => headers["activemq.browser"] === "true";

/** Of a list, the parts that are of the first part's kind. */
function firstKindOf(list = "") {
  const parts = list.split(",");
  return parts.filter((part) => isEvent(part) === isEvent(parts[0])).join();
}

/** Only our MESSAGE names the group, so that of a message which we have not delivered is looked up in its SEND. */
function groupOf({ steps, ours }: Difference, { body }: Delivery) {
  const copy = ours.deliveries.find((each) => each.body === body);
  return (copy ?? steps.find((step) => step.body?.split(" ").includes(body)))?.headers?.[GROUP];
}

/** Both servers keep the order of messages that are of one kind, unless they are coming again. */
function kindOf(difference: Difference, delivery: Delivery) {
  const { headers, body } = delivery;
  const sent = difference.steps.find((step) => step.body?.split(" ").includes(body))?.headers ?? {};
  const group = groupOf(difference, delivery);
  if (headers.redelivered && !group) return body;
  const isScheduled = Object.keys(sent).some((name) => name.startsWith("AMQ_SCHEDULED"));
  return `${group} ${headers.persistent === "true"} ${isScheduled && (sent.transaction ?? sent.AMQ_SCHEDULED_DELAY ?? true)}`;
}

export const ACTIVEMQ: Meant[] = [
  ...COMMON,
  {
    title:
      "A MESSAGE keeps its sender's `JMSXGroupID`, `JMSXGroupSeq` and `persistent:false`, and a durable subscription marks what comes again as `redelivered`",
    because: "Each is true of the message, and Classic only leaves it out",
    header: ({ name, theirs, ours, asked }) =>
      theirs === undefined &&
      (name.startsWith("JMSXGroup") ||
        (name === "persistent" && ours === "false") ||
        (name === "redelivered" && DURABLE in asked)),
  },
  {
    title:
      "A scheduled message has no `scheduledJobId`, and keeps the `timestamp` of its SEND. A message that was sent to a list has no `original-destination`. A temporary `reply-to` is `/remote-temp-...` even for its owner",
    because:
      "A job cannot be cancelled by its id, the others are only a record, and that address works for the owner too",
    header({ name, theirs = "", ours, frame }) {
      if (name === "reply-to")
        return theirs.startsWith("/temp-") && ours?.startsWith(`/remote-${theirs.split("/")[1]}/`) === true;
      if (name === "original-destination") return ours === undefined && theirs.includes(",");
      // Classic moves `expires` on by as long as its scheduler took, and we by the delay that was asked for.
      const isRenewed = /^(timestamp|expires|originalExpiration)$/.test(name) && ours !== undefined && ours !== "0";
      return "scheduledJobId" in frame && (name === "scheduledJobId" || (isRenewed && theirs !== "0"));
    },
  },
  refusedByTable("activemq"),
  {
    title: "A SEND to a wildcard, and RabbitMQ's `/exchange/` and `/amq/queue/`, get an ERROR",
    because: "Classic makes a destination of that very name, which is seldom what the program means",
    without(difference, steps) {
      const { do: action, headers: { destination = "" } = {} } = difference.step;
      const isMeant = /^\/(exchange|amq\/queue)\//.test(destination) || (action === "send" && hasWildcard(destination));
      if (!isMeant || !ourRefusal(difference).startsWith("invalid destination")) return;
      return steps.filter((each) => each.do !== action || each.headers?.destination !== destination);
    },
  },
  {
    title:
      "Some frames that Classic refuses are served: a NACK in STOMP 1.0 or in a transaction, a reply to a client that has gone, a `client-id` that is in use, a durable name on a queue, a browser on a topic, and removing a durable subscription that is not there or that the connection itself is using",
    because: "What they ask for is clear, and an ERROR would close the connection",
    without(difference, steps) {
      const { step } = difference;
      const words = theirRefusal(difference);
      if (/cannot durably subscribe to a Queue|cannot be created for a temporary topic/.test(words))
        return withoutOnSome(steps, DURABLE, ({ destination }) => !destination.startsWith("/topic/"));
      if (words === DROPPED && isBrowser(step.headers ?? {}) && isEvent(step.headers?.destination))
        return withoutOnSome(steps, "activemq.browser", ({ destination }) => isEvent(destination));
      if (/No durable subscription exists|Durable consumer is in use/.test(words))
        return steps.map((each) => (each === step ? { ...step, headers: omit(step.headers, DURABLE) } : each));
      if (/Poison ack cannot be transacted/.test(words)) return withoutHeaders(steps, "nack", "transaction");
      if (/in v1\.0 mode|destination temp-\w+:.* does not exist|already connected from/.test(words))
        return steps.filter((each) => each !== step);
    },
  },
  {
    title: "`transformation` changes no body",
    because: "It makes JMS maps and objects, which only a JMS client needs. A consumer gets the text that was sent",
    // Debian's build of Classic lacks the library that converts, and drops the connection.
    without: ({ theirs }, steps) =>
      Object.values(theirs.refused).includes(DROPPED) &&
      withoutHeaders(withoutHeaders(steps, "send", "transformation"), "subscribe", "transformation"),
  },
  {
    title:
      "Messages are delivered to a subscription whose `activemq.prefetchSize` is 0 or less, from both the queues and the topics of a list, and past a browser that is `activemq.exclusive`",
    because: "Classic accepts each of these, and then delivers nothing",
    without(difference, steps) {
      const asked = onlyOurs(difference).map((each) => each.asked);
      const hasNoWindow = (headers: Headers) => Number(headers[WINDOW]) <= 0;
      if (asked.some(hasNoWindow)) return withoutOnSome(steps, WINDOW, hasNoWindow);
      if (asked.some(({ destination = "" }) => firstKindOf(destination) !== destination))
        return changed(steps, "subscribe", (each) => ({ ...each, destination: firstKindOf(each.destination) }));
      return asked.length > 0 && withoutOnSome(steps, EXCLUSIVE, isBrowser);
    },
  },
  {
    title:
      "A NACK makes a dead letter even without `persistent:true`. None is kept of a message that only a topic's live subscribers or a temporary queue could have had",
    because: "A queue destroys no message unasked, and what belongs to one connection ends with it",
    leftover({ at, delivery: { client, headers } }) {
      if (client !== "dead letters") return false;
      if (at === "ours") return headers.persistent !== "true" && headers["stompgate-dead-cause"] === "rejected";
      const origin = headers["original-destination"];
      return origin.startsWith("/remote-temp-") || (isEvent(origin) && headers.originalExpiration === "1");
    },
  },
  {
    title:
      "A queue delivers in the order of arrival, except that others may overtake a group's waiting messages. A delay counts from the SEND, even in a transaction",
    because:
      "Classic puts redeliveries first, and orders persistent messages apart from the rest. Here a group's next message is ready only once the one before it has gone out, so that a retry cannot reorder them",
    order(difference) {
      const inKinds = ({ deliveries }: Observation) =>
        `${inStreams(deliveries)
          .map((each) => ({ body: each.body, kind: `${consumerOf(each)} ${kindOf(difference, each)}` }))
          .sort((one, other) => one.kind.localeCompare(other.kind))
          .map(({ body }) => body)}`;
      return inKinds(difference.theirs) === inKinds(difference.ours);
    },
    // With a window, another order means other messages.
    without(difference, steps) {
      const [theirs, ours] = [onlyTheirs(difference), onlyOurs(difference)];
      const kinds = new Set([...theirs, ...ours].map((each) => kindOf(difference, each)));
      const isSwap = theirs.length === ours.length && kinds.size > 1 && ours.some(({ asked }) => WINDOW in asked);
      return isSwap && withoutHeaders(steps, "subscribe", WINDOW);
    },
  },
  {
    title:
      "A new exclusive consumer waits until the others have settled what they hold. A consumer with a selector gets a group's messages one at a time, and `JMSXGroupSeq` does not move a group. `activemq.retroactive` brings a topic's subscriber no old message",
    because:
      "So no message overtakes one that may yet fail. Classic's old messages are only those that another durable subscription happens to hold",
    without(difference, steps) {
      const [theirs, ours] = [onlyTheirs(difference), onlyOurs(difference)];
      const grouped = theirs.filter((each) => groupOf(difference, each));
      if (grouped.length > 0 && steps.some(({ headers }) => headers?.JMSXGroupSeq))
        return withoutHeaders(steps, "send", "JMSXGroupSeq");
      if (ours.length > 0) return;
      if (grouped.some(({ asked }) => asked.selector ?? asked["activemq.selector"]))
        return withoutHeaders(steps, "send", GROUP);
      if (theirs.some(({ asked }) => asked[EXCLUSIVE] === "true")) return withoutHeaders(steps, "subscribe", EXCLUSIVE);
      const isOld = ({ asked }: Delivery) => RETROACTIVE in asked && isEvent(asked.destination);
      return (
        difference.step.do === "subscribe" && theirs.some(isOld) && withoutHeaders(steps, "subscribe", RETROACTIVE)
      );
    },
  },
];
