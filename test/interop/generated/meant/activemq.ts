// Where Stompgate means to differ from ActiveMQ Classic.
import { type Difference, inStreams } from "../compare.ts";
import { hasWildcard } from "../destinations.ts";
import { type Delivery, type Headers, type Observation, omit, SHORT, type Step } from "../script.ts";
import { consumerOf, unmatched } from "../sharing.ts";
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable, withoutHeaders } from "./rule.ts";

const DURABLE = "activemq.subscriptionName";
const WINDOW = "activemq.prefetchSize";
const EXCLUSIVE = "activemq.exclusive";
const RETROACTIVE = "activemq.retroactive";
const GROUP = "JMSXGroupID";
const DELAYS = ["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD"];
const BROWSER = "activemq.browser";
const NO_LOCAL = "activemq.noLocal";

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
const isExpiry = (name: string) => name === "expires" || name === "JMSExpiration";
const isBrowser = (headers: Headers) => headers[BROWSER] === "true";

/** Of a list, the parts that are of the first part's kind. */
function firstKindOf(list = "") {
  const parts = list.split(",");
  return parts.filter((part) => isEvent(part) === isEvent(parts[0])).join();
}

const sendOf = (steps: Step[], body: string) => steps.find((step) => step.body?.split(" ").includes(body));
const isScheduled = (headers: Headers = {}) => DELAYS.some((name) => name in headers);
const selectorOf = ({ asked }: Delivery) => asked["activemq.selector"] ?? asked.selector;
const dotted = (name: string) => name.replaceAll("/", ".");
const bodiesOf = (deliveries: Delivery[]) => deliveries.map(({ body }) => body);

/** Only our MESSAGE names the group, so that of a message which we have not delivered is looked up in its SEND. */
function groupOf({ steps, ours }: Difference, { body }: Delivery) {
  return (ours.deliveries.find((each) => each.body === body) ?? sendOf(steps, body))?.headers?.[GROUP];
}

/** Both servers keep the order among messages of one kind. Each that Classic marks as redelivered is a kind. */
function kindOf(difference: Difference, delivery: Delivery) {
  const { headers, body } = difference.theirs.deliveries.find((each) => each.body === delivery.body) ?? delivery;
  if (headers.redelivered) return body;
  const sent = sendOf(difference.steps, body)?.headers ?? {};
  const schedule = isScheduled(sent) && [sent.transaction, sent.AMQ_SCHEDULED_DELAY, sent.AMQ_SCHEDULED_PERIOD];
  return `${groupOf(difference, delivery)} ${headers.persistent === "true"} ${schedule}`;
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
        (name === "persistent" && ours !== "true") ||
        (name === "redelivered" && DURABLE in asked)),
    // So a message that is sent on with all its headers stays in its group.
    without({ header, ours }, steps) {
      const forwards = ours.deliveries.filter(({ headers }) => GROUP in headers).map(({ body }) => sendOf(steps, body));
      return !header && steps.filter((step) => step.do !== "forward" || !forwards.includes(step));
    },
  },
  {
    title:
      "A scheduled message has no `scheduledJobId`, and keeps the `timestamp` of its SEND. One that was sent to a list has no `original-destination`. A temporary `reply-to` is `/remote-temp-...` even for its owner, and `original-destination` has `.` for `/`",
    because:
      "A job cannot be cancelled by its id, that address works for the owner too, and `.` and `/` are the same in a name",
    header({ name, theirs = "", ours, frame }) {
      if (name === "reply-to")
        return theirs.startsWith("/temp-") && ours?.startsWith(`/remote-${theirs.split("/")[1]}/`) === true;
      if (name === "original-destination") return ours ? dotted(ours) === dotted(theirs) : theirs.includes(",");
      // Classic moves `expires` on by as long as its scheduler took, and we by the delay that was asked for.
      const isRenewed = /^(timestamp|expires|originalExpiration)$/.test(name) && ours !== undefined && ours !== "0";
      return "scheduledJobId" in frame && (name === "scheduledJobId" || (isRenewed && theirs !== "0"));
    },
  },
  refusedByTable("activemq"),
  {
    title:
      "These get an ERROR too: a SEND to a wildcard, a delay for a message that has expired already, and RabbitMQ's `/exchange/`, `/amq/queue/` and `/reply-queue/`",
    because: "Classic takes such a name as it stands, and drops such a message, which is seldom what the program means",
    without(difference, steps) {
      const { do: action, headers: { destination = "" } = {} } = difference.step;
      const words = ourRefusal(difference);
      if (/would expire before its delay/.test(words)) return steps.filter((each) => each !== difference.step);
      const isMeant =
        /^\/(exchange|amq\/queue|reply-queue)\//.test(destination) || (action === "send" && hasWildcard(destination));
      if (!isMeant || !words.startsWith("invalid destination")) return;
      return steps.filter((each) => each.do !== action || each.headers?.destination !== destination);
    },
  },
  {
    title:
      "Some frames that Classic refuses are served: a NACK in STOMP 1.0, in a transaction or from a browser, a reply to a client that has gone, a `client-id` that is in use, a durable name on a queue, a browser on a topic, and removing a durable subscription that is not there or that the connection itself is using",
    because: "What they ask for is clear, and an ERROR would close the connection",
    without(difference, steps) {
      const { step } = difference;
      const words = theirRefusal(difference);
      if (/cannot durably subscribe to a Queue|cannot be created for a temporary topic/.test(words))
        return withoutOnSome(steps, DURABLE, ({ destination }) => !destination.startsWith("/topic/"));
      if (words && isBrowser(step.headers ?? {}) && isEvent(step.headers?.destination))
        return withoutOnSome(steps, BROWSER, ({ destination }) => isEvent(destination));
      if (/No durable subscription exists|Durable consumer is in use/.test(words))
        return steps.map((each) => (each === step ? { ...step, headers: omit(step.headers, DURABLE) } : each));
      if (/Poison ack cannot be transacted/.test(words)) return withoutHeaders(steps, "nack", "transaction");
      if (/in v1\.0 mode|Cannot Nack|destination temp-\w+:.* does not exist|already connected from/.test(words))
        return steps.filter((each) => each !== step);
    },
  },
  {
    title: "`transformation` changes no body",
    because: "It makes JMS maps and objects, which only a JMS client needs. A consumer gets the text that was sent",
    // Debian's build of Classic lacks the library that converts, and drops the connection.
    without: ({ theirs }, steps) =>
      Object.values(theirs.refused).includes("closed with no ERROR") &&
      withoutHeaders(withoutHeaders(steps, "send", "transformation"), "subscribe", "transformation"),
  },
  {
    title:
      "Classic's accidents are not copied. A prefetch of 0 or less gets messages, and so do both the queues and the topics of a list, each once. A browser needs no ACKs, shows no expired message, is never exclusive, and makes no virtual topic's queue. A NACK always makes room. `activemq.retroactive` finds no old message on a topic",
    because:
      "Classic accepts these and then delivers nothing, or twice, or whatever another durable subscription happens to hold",
    without(difference, steps) {
      const [theirs, ours] = [onlyTheirs(difference), onlyOurs(difference)].map((all) => all.map(({ asked }) => asked));
      const hasNoWindow = (headers: Headers) => Number(headers[WINDOW]) <= 0;
      if (ours.some(hasNoWindow)) return withoutOnSome(steps, WINDOW, hasNoWindow);
      if (ours.some(({ destination = "" }) => firstKindOf(destination) !== destination))
        return changed(steps, "subscribe", (each) => ({ ...each, destination: firstKindOf(each.destination) }));
      if (ours.some((asked) => isBrowser(asked) && WINDOW in asked)) return withoutOnSome(steps, WINDOW, isBrowser);
      // Classic loses the room that an ACK in an open transaction has made.
      if (difference.step.do === "nack" && ours.some((asked) => WINDOW in asked))
        return withoutHeaders(steps, "ack", "transaction");
      if (ours.length > 0) return withoutOnSome(steps, EXCLUSIVE, isBrowser);
      if (
        difference.step.do === "subscribe" &&
        theirs.some((asked) => RETROACTIVE in asked && isEvent(asked.destination))
      )
        return withoutHeaders(steps, "subscribe", RETROACTIVE);
      const mayExpire = ({ body }: Delivery) => Object.keys(sendOf(steps, body)?.headers ?? {}).some(isExpiry);
      if (onlyTheirs(difference).some((each) => isBrowser(each.asked) && mayExpire(each)))
        return steps.filter((step) => step !== difference.step || !isBrowser(step.headers ?? {}));
      const isVirtual = (headers: Headers) => headers.destination?.startsWith("/queue/Consumer.");
      if (theirs.some(isVirtual)) return withoutOnSome(steps, BROWSER, isVirtual);
      const once = (list: string) => `${[...new Set(list.split(","))]}`;
      return theirs.length > 0 && changed(steps, "send", (each) => ({ ...each, destination: once(each.destination) }));
    },
  },
  {
    title:
      "A NACK makes a dead letter even without `persistent:true`. Each durable subscription makes its own, and a topic, a temporary queue or an aborted transaction makes none. What an aborted transaction acknowledged comes again, even after a later cumulative ACK",
    because: "A queue destroys no message unasked, and what belongs to one connection ends with it",
    leftover({ at, delivery: { client, headers, body } }, { steps, theirs }) {
      if (client !== "dead letters") return false;
      const origin = headers["original-destination"];
      const isSecondCopy = isEvent(origin) && bodiesOf(theirs.deliveries).includes(body);
      if (at === "ours")
        return isSecondCopy || (headers.persistent !== "true" && headers["stompgate-dead-cause"] === "rejected");
      // As a Unix time, a short duration is long past.
      const cameExpired = ["1", SHORT].includes(headers.originalExpiration);
      return (
        /temp-/.test(origin) ||
        (cameExpired && (isEvent(origin) || "transaction" in (sendOf(steps, body)?.headers ?? {})))
      );
    },
    without(difference, steps) {
      const acks = steps.filter((step) => step.do === "ack");
      const first = acks.find(({ headers }) => headers?.transaction);
      const later = acks
        .slice(acks.indexOf(first as Step))
        .filter((ack) => ack.client === first?.client && !ack.headers?.transaction);
      const isCumulative = steps.some(({ client, headers }) => client === first?.client && headers?.ack === "client");
      const comesAgain = onlyOurs(difference).some(({ headers }) => headers.redelivered);
      return comesAgain && isCumulative && steps.filter((step) => !later.includes(step));
    },
  },
  {
    title:
      "A queue delivers in the order of arrival, except that others may overtake a group's waiting messages. A delay counts from the SEND, even in a transaction, and holds back the rest of its group. One of 0 is none",
    because:
      "Classic puts redeliveries first, and orders persistent messages apart from the rest. Here a group's next message is ready only once the one before it has gone out, so that a retry cannot reorder them",
    order(difference) {
      const inKinds = ({ deliveries }: Observation) => {
        const keyOf = (each: Delivery) => `${consumerOf(each)} ${kindOf(difference, each)}`;
        return `${bodiesOf(inStreams(deliveries).sort((one, other) => keyOf(one).localeCompare(keyOf(other))))}`;
      };
      return inKinds(difference.theirs) === inKinds(difference.ours);
    },
    without(difference, steps) {
      const [theirs, ours] = [onlyTheirs(difference), onlyOurs(difference)];
      const early = ours
        .map(({ body }) => sendOf(steps, body))
        .find((step) => isScheduled(step?.headers) && step?.headers?.transaction);
      if (early)
        return steps.map((step) => (step === early ? { ...step, headers: omit(step.headers, "transaction") } : step));
      // Classic's scheduler takes up to a second over a delay of 0.
      const hasNoDelay = (headers: Headers = {}) =>
        isScheduled(headers) && DELAYS.every((name) => (headers[name] ?? "0") === "0");
      if ([...theirs, ...ours].some(({ body }) => hasNoDelay(sendOf(steps, body)?.headers)))
        return changed(steps, "send", (each) => (hasNoDelay(each) ? omit(each, ...DELAYS) : each));
      const isDelayedInGroup = ({ headers = {} }: Step) =>
        GROUP in headers && isScheduled(headers) && !hasNoDelay(headers);
      const mayBeHeld = theirs.some(
        ({ body }) => sendOf(steps, body)?.do === "forward" || sendOf(steps, body)?.headers?.[GROUP],
      );
      if (ours.length === 0 && mayBeHeld && steps.some(isDelayedInGroup))
        return steps.map((step) => (isDelayedInGroup(step) ? { ...step, headers: omit(step.headers, GROUP) } : step));
      // With a window, another order means other messages.
      const kinds = new Set([...theirs, ...ours].map((each) => kindOf(difference, each)));
      const isSwap = theirs.length === ours.length && kinds.size > 1 && ours.some(({ asked }) => WINDOW in asked);
      return isSwap && withoutHeaders(steps, "subscribe", WINDOW);
    },
  },
  {
    title:
      "On a queue, a new exclusive consumer waits until the others have settled what they hold, and comes last if it has a wildcard. A group goes to another consumer if its own is shut out or does not select the message, and never for `JMSXGroupSeq`. Consumers with different selectors do not take turns, and get a group's messages one at a time, and none from behind one that no selector matches. `activemq.noLocal` skips only what is sent after the SUBSCRIBE",
    because:
      "No message overtakes one that may yet fail or waits for a consumer that cannot have it, and each selector searches the queue by itself",
    without(difference, steps) {
      const [theirs, ours] = [onlyTheirs(difference), onlyOurs(difference)];
      const grouped = theirs.filter((each) => groupOf(difference, each));
      if (grouped.length > 0 && steps.some(({ headers }) => headers?.JMSXGroupSeq))
        return withoutHeaders(steps, "send", "JMSXGroupSeq");
      if (difference.step.do === "subscribe" && ours.some(({ asked }) => asked[NO_LOCAL] === "true"))
        return withoutOnSome(steps, NO_LOCAL, ({ destination }) => !isEvent(destination));
      if (grouped.some(selectorOf)) return withoutHeaders(steps, "send", GROUP);
      if (ours.length === 0 && theirs.some(({ asked }) => asked[EXCLUSIVE] === "true"))
        return withoutHeaders(steps, "subscribe", EXCLUSIVE);
      const subscribed = steps.flatMap((step) => (step.do === "subscribe" ? [step.headers ?? {}] : []));
      const isExclusive = ({ asked }: Delivery) => asked[EXCLUSIVE] === "true";
      const someSelect = subscribed.some((asked) => asked.selector ?? asked["activemq.selector"]);
      const isStalled = (each: Delivery) => GROUP in each.headers && (someSelect || isExclusive(each));
      if (theirs.length === 0 && ours.some(isStalled)) return withoutHeaders(steps, "send", GROUP);
      if (ours.some(isExclusive)) return withoutOnSome(steps, EXCLUSIVE, ({ destination }) => hasWildcard(destination));
      const rivals = [...theirs, ...ours];
      const count = (of: (each: Delivery) => unknown) => new Set(rivals.map(of)).size;
      const areEquals = count(({ asked }) => asked["activemq.priority"]) === 1 && grouped.length === 0;
      const isShared =
        areEquals && count(selectorOf) > 1 && `${bodiesOf(theirs).sort()}` === `${bodiesOf(ours).sort()}`;
      return isShared && withoutHeaders(steps, "subscribe", "selector", "activemq.selector");
    },
  },
];
