// Where Stompgate means to differ from Artemis.
import type { Difference } from "../compare.ts";
import { type Delivery, type Headers, omit, type Step } from "../script.ts";
import { consumerOf, unmatched } from "../sharing.ts";
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable, withoutHeaders } from "./rule.ts";

const WINDOWS = ["consumer-window-size", "activemq.prefetchSize"];
const DELAYS = ["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_TIME"];
const DUE_AT = "_AMQ_SCHED_DELIVERY";
const DUPLICATE = "_AMQ_DUPL_ID";
const GROUPS = ["JMSXGroupID", "_AMQ_GROUP_ID"];
const NO_LOCAL = ["no-local", "activemq.noLocal"];
const FILTERS = ["selector", ...NO_LOCAL];
const DURABLE = ["durable-subscription-name", "durable-subscriber-name", "activemq.subscriptionName"];

const unprefixed = (destination = "") => destination.replace(/^\/(queue|topic)\//, "").replaceAll("\\c", ":");
const addressOf = (destination = "") => unprefixed(destination).split("::")[0];
const has = (headers: Headers = {}, names: string[]) => names.some((name) => name in headers);
const soFar = ({ steps, index }: Difference) => steps.slice(0, index + 1);
const sendOf = ({ body }: Pick<Delivery, "body">, { steps }: Difference) =>
  steps.find((step) => step.body?.split(" ").includes(body));

/** The deliveries that only one server made. */
function disputed({ leftover, isParting, theirs, ours }: Difference) {
  if (leftover) return [leftover.delivery];
  return isParting
    ? [...unmatched(theirs.deliveries, ours.deliveries), ...unmatched(ours.deliveries, theirs.deliveries)]
    : [];
}

/** Whether each consumer got these messages in the same order from both servers. */
function agreeOn({ theirs, ours }: Difference, isOne: (delivery: Delivery) => boolean) {
  const orderOf = (these: Delivery[], those: Delivery[]) =>
    these
      .filter((each) => isOne(each) && !unmatched(these, those).includes(each))
      .toSorted((one, other) => consumerOf(one).localeCompare(consumerOf(other)))
      .map(({ body }) => body);
  return `${orderOf(theirs.deliveries, ours.deliveries)}` === `${orderOf(ours.deliveries, theirs.deliveries)}`;
}

function typeOf({ headers = {}, do: action }: Step) {
  const byPrefix = { queue: "ANYCAST", topic: "MULTICAST" }[/^\/(\w+)\//.exec(`${headers.destination}`)?.[1] ?? ""];
  return headers[action === "subscribe" ? "subscription-type" : "destination-type"] ?? byPrefix;
}

/** The names that the steps have used as ANYCAST. A reply goes to a `reply-to`, and a forwarded message keeps its type. */
function anycastNames(steps: Step[]) {
  const own = steps.filter((step) => !step.draining);
  const isAnycast = (step: Step) => typeOf(step) === "ANYCAST";
  return own.flatMap((step) => [
    ...(isAnycast(step) || (step.do === "forward" && own.some(isAnycast))
      ? [unprefixed(step.headers?.destination)]
      : []),
    ...(step.headers?.["reply-to"]?.startsWith("/queue/") ? [unprefixed(step.headers["reply-to"])] : []),
  ]);
}

function changing(steps: Step[], isCause: (step: Step) => unknown, change: (headers: Headers) => Headers) {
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
    title:
      "These work: a window with `ack:auto`, a NACK in STOMP 1.0, answering a message whose SEND had `message-id`, a priority outside 0 to 9, a new delay on a message that has had one, and `no-local` in a transaction, on a resumed subscription, or for a message that another client sends on",
    because: "Artemis stalls the subscription for good, loses the message, passes over the header, or sends an ERROR",
    without(difference, steps) {
      const { step, header, theirs, ours } = difference;
      const before = soFar(difference);
      const refusal = `${step.client}` in ours.refused ? undefined : theirs.refused[`${step.client}`];
      if (step.do === "nack" && refusal?.includes("Invalid STOMP frame"))
        return steps.filter((each) => each.do !== "nack" || each.client !== step.client);
      const drop = (isCause: (step: Step) => unknown, ...names: string[]) =>
        before.some(isCause) && changing(steps, isCause, (headers) => omit(headers, ...names));
      if (refusal?.includes("Error acknowledging"))
        return drop(({ headers }) => has(headers, ["message-id"]), "message-id");
      const stalls = (asked: Headers = {}) => (asked.ack ?? "auto") === "auto" && has(asked, WINDOWS);
      const messages = disputed(difference);
      const sends = messages.map((each) => sendOf(each, difference));
      const skips = (each: Step) => has(each.headers, NO_LOCAL);
      const isOwn = sends.some((send) => before.some((each) => skips(each) && each.client === send?.client));
      const isSentOn = messages.some((each) => has(each.asked, NO_LOCAL) && sendOf(each, difference)?.do === "forward");
      return (
        (isSentOn && drop(skips, ...NO_LOCAL)) ||
        (messages.some(({ asked }) => stalls(asked)) && drop((each) => stalls(each.headers), ...WINDOWS)) ||
        (messages.length > 0 && drop(({ headers }) => !/^\d$/.test(headers?.priority ?? "4"), "priority")) ||
        ((header?.name === DUE_AT || messages.some(({ headers }) => DUE_AT in headers)) &&
          drop(({ headers }) => has(headers, DELAYS) && has(headers, [DUE_AT]), DUE_AT)) ||
        (isOwn &&
          drop(
            (each) =>
              skips(each) &&
              (has(each.headers, DURABLE) ||
                before.filter((other) => skips(other) && other.client === each.client).length > 1 ||
                sends.some((send) => send?.headers?.transaction)),
            ...NO_LOCAL,
          ))
      );
    },
  },
  {
    title:
      "Also refused: RabbitMQ's `/exchange/` and `/amq/queue/`, Classic's lists, a SEND to a durable subscription's queue, and a message that would expire before its delay ends",
    because:
      "Artemis takes the first for ordinary addresses, which their consumers do not read. Only its topic feeds a durable subscription, and the last could never be delivered",
    without({ step, theirs, ours }, steps) {
      const words = `${step.client}` in theirs.refused ? "" : (ours.refused[`${step.client}`] ?? "");
      if (words.includes("would expire before")) return withoutHeaders(steps, "send", "expires");
      const isRefused =
        /^invalid destination \| Cannot use ("\/(exchange|amq\/queue)\/|.*(It is a list|ANYCAST wildcard|a durable subscription gets only))/.test(
          words,
        );
      return isRefused && steps.filter((each) => each.headers?.destination !== step.headers?.destination);
    },
  },
  {
    title:
      "A message that a consumer has had before always has `redelivered:true`, and comes again in the order that it was sent",
    because:
      "Artemis says `false` for most of what an UNSUBSCRIBE or a closed connection gave back, and sometimes reorders it",
    order(difference) {
      const { deliveries } = difference.ours;
      const numbers = deliveries.map(({ body }) => Number(body.slice(1)));
      const isPlain = ({ headers }: Delivery) => headers.redelivered === "true" && headers.priority === "4";
      return deliveries.every(isPlain) && `${numbers}` === `${numbers.toSorted((one, other) => one - other)}`;
    },
    header: ({ name, theirs, ours }, difference) =>
      name === "redelivered" &&
      theirs === "false" &&
      ours === "true" &&
      soFar(difference).some((step) => step.do === "subscribe" && /client/i.test(`${step.headers?.ack}`)),
  },
  {
    title:
      "A MESSAGE's `destination` is spelt as its subscriber spelt the address. It has one `timestamp`, the sender's if there was one, only its own `redelivered`, and no `__AMQ_CID` or `_AMQ_ORIG_MESSAGE_ID`. A dead letter has no `destination-type`, and names its origin with `.` for `/`",
    because: "Artemis uses the sender's spelling, adds the sender's headers to its own, and shows its inner ids",
    header: ({ name, theirs, ours, frame, body }, difference) =>
      (["destination", "_AMQ_ORIG_ADDRESS"].includes(name) &&
        (addressOf(theirs) === addressOf(ours) || unprefixed(theirs).endsWith(`::${unprefixed(ours)}`))) ||
      (/^_AMQ_ORIG_(ADDRESS|QUEUE)$/.test(name) && theirs?.replace(/^\//, "").replaceAll("/", ".") === ours) ||
      (name === "timestamp" &&
        theirs === "<time>" &&
        difference.steps.some(({ headers }) => headers?.timestamp === ours && ours)) ||
      (name === "redelivered" && ours === "false" && sendOf({ body }, difference)?.do === "forward") ||
      (ours === undefined && ["__AMQ_CID", "_AMQ_ORIG_MESSAGE_ID"].includes(name)) ||
      (ours === undefined && name === "destination-type" && "_AMQ_ORIG_QUEUE" in frame),
  },
  {
    title:
      "A queue and a topic of one name stay apart: a MULTICAST or durable subscriber reads the topic, and a filter on a MULTICAST `address::queue` is still passed over",
    because:
      "Artemis treats an address that is both as ANYCAST. It quietly makes that subscriber a consumer of the queue, where it takes the workers' messages",
    without(difference, steps) {
      if (difference.header) return;
      const anycast = anycastNames(soFar(difference)).map(addressOf);
      const isOfBoth = (step: Step) => anycast.includes(addressOf(step.headers?.destination));
      const readsTopic = (step: Step) =>
        step.do === "subscribe" &&
        isOfBoth(step) &&
        (typeOf(step) ?? (has(step.headers, DURABLE) && "MULTICAST")) === "MULTICAST";
      if (soFar(difference).some(readsTopic)) return steps.filter((step) => !readsTopic(step));
      const filters = (step: Step) =>
        isOfBoth(step) && !typeOf(step) && step.headers?.destination.includes("::") && has(step.headers, FILTERS);
      return soFar(difference).some(filters) && changing(steps, filters, (headers) => omit(headers, ...FILTERS));
    },
  },
  {
    title: "Each queue and each topic has its own `_AMQ_DUPL_ID`s, and a duplicate in a transaction is dropped alone",
    because:
      "Artemis has one list for an address and its queues, forgets it with a topic's last subscriber, and fails the whole COMMIT",
    without(difference, steps) {
      const { step, theirs } = difference;
      const before = soFar(difference);
      const sends = before.filter(({ headers }) => has(headers, [DUPLICATE]));
      const ways = new Set(sends.map((each) => `${typeOf(each)} ${each.headers?.destination}`));
      const isLeft =
        sends.some((each) => typeOf(each) !== "ANYCAST") &&
        before.some((each) => /unsubscribe|disconnect|drop/.test(each.do));
      const isCaused =
        (step.do === "commit" &&
          `${step.client}` in theirs.refused &&
          sends.some(({ headers }) => headers?.transaction)) ||
        (disputed(difference).some(({ headers }) => DUPLICATE in headers) &&
          (ways.size > 1 || step.do === "commit" || isLeft || before.some((each) => each.do === "forward")));
      return isCaused && withoutHeaders(steps, "send", DUPLICATE);
    },
  },
  {
    title:
      "`address::queue` always reaches that queue, and the ANYCAST queues of an address share its messages as their consumers have room. `/a` is the address `a`",
    because:
      "Artemis drops a message that names the queue with another address or routing type than it was made with. It deals an address's messages out in turn, also to a queue that nobody reads. A leading `/` is a prefix under every profile",
    header: ({ name, theirs, ours }, { steps }) =>
      name === "_AMQ_ORIG_QUEUE" && anycastNames(steps).includes(`${ours}::${theirs}`),
    leftover: ({ at, delivery }) => at === "theirs" && /^\/queue\/\/\w/.test(`${delivery.asked.destination}`),
    without(difference, steps) {
      const before = soFar(difference);
      const nameOf = (step: Step) => unprefixed(step.headers?.destination);
      const name = before.map(nameOf).find((each) => each.includes("::"));
      if (!name || (difference.header && difference.header.name !== "destination")) return;
      const [address, queue] = name.split("::");
      const names = (step: Step) => nameOf(step) === name;
      const anycast = anycastNames(before);
      const renaming = (isCause: (step: Step) => boolean, end: string) =>
        changing(steps, isCause, (headers) => ({ ...headers, destination: headers.destination + end }));
      if (anycast.includes(queue) || before.some((step) => nameOf(step) === queue)) return renaming(names, "2");
      if (difference.header || !anycast.includes(name)) return;
      const first = before.find(names) as Step;
      const made = typeOf(first) ?? "MULTICAST";
      const hasOtherType = (step: Step) => names(step) && (step.do === "forward" || (typeOf(step) ?? made) !== made);
      if (before.some((step) => !step.draining && hasOtherType(step)))
        return steps.filter((step) => !hasOtherType(step));
      const isToAddress = (step: Step) => !step.draining && nameOf(step) === address;
      return before.some(isToAddress) && renaming(isToAddress, `::${queue}`);
    },
  },
  {
    title:
      "A group's messages keep their order whatever their priorities, and others may pass them. They wait behind one of the group that is delayed or that no selector matches, and come one at a time to a consumer with a selector or `no-local`. `_AMQ_GROUP_SEQUENCE:-1` does not close a group",
    because: "A group's next message is made ready only after the one before it, so that nothing can reorder a group",
    without(difference, steps) {
      const before = soFar(difference);
      const groupOf = ({ headers }: Delivery) => headers._AMQ_GROUP_ID;
      const mayWait = before.some(({ headers }) => has(headers, [...FILTERS, ...WINDOWS, ...DELAYS]));
      // In Artemis, a group whose consumer is full holds up the messages behind it.
      const isStuck =
        before.some(({ headers }) => has(headers, WINDOWS)) &&
        difference.theirs.deliveries.length < difference.ours.deliveries.length;
      const closes = ({ headers }: Step) => headers?._AMQ_GROUP_SEQUENCE === "-1" && has(headers, GROUPS);
      if (difference.isParting && before.some(closes)) return withoutHeaders(steps, "send", "_AMQ_GROUP_SEQUENCE");
      const isOfGroups = difference.isOfOrder
        ? difference.ours.deliveries.some(groupOf) &&
          [undefined, "g", "h"].every(
            (group) =>
              before.some(({ headers }) => has(headers, [...DELAYS, "priority"])) ||
              agreeOn(difference, (each) => groupOf(each) === group),
          )
        : mayWait && disputed(difference).some((each) => groupOf(each) || has(each.asked, WINDOWS) || isStuck);
      return (
        isOfGroups && before.some(({ headers }) => has(headers, GROUPS)) && withoutHeaders(steps, "send", ...GROUPS)
      );
    },
  },
  {
    title:
      "An event with a delay or in a transaction goes to whoever subscribes when it is due or committed, and one that has expired by then is dropped. In a queue, a message that is due takes its turn",
    because:
      "Artemis copies an event for each subscriber at the SEND, and `ExpiryQueue` gets each copy that expires. It puts what is due at the front of a queue, the last first",
    leftover: ({ at, delivery }, difference) =>
      at === "theirs" &&
      delivery.headers.destination.endsWith("ExpiryQueue") &&
      delivery.headers._AMQ_ORIG_ROUTING_TYPE !== "1" &&
      (delivery.headers._AMQ_ORIG_QUEUE === "<made up>" ||
        (sendOf(delivery, difference)?.headers?.expires === "1" &&
          delivery.headers._AMQ_ORIG_QUEUE !== delivery.headers._AMQ_ORIG_ADDRESS)),
    without(difference, steps) {
      const isDelayed = (each: Delivery) => has(sendOf(each, difference)?.headers, DELAYS);
      const { isOfOrder, ours } = difference;
      const missedSubscribe = (each: Delivery) => {
        const send = sendOf(each, difference) as Step;
        const since = soFar(difference).slice(difference.steps.indexOf(send));
        return typeOf(send) !== "ANYCAST" && since.some((step) => step.do === "subscribe");
      };
      const inTransaction = disputed(difference).filter(
        (each) => sendOf(each, difference)?.headers?.transaction && missedSubscribe(each),
      );
      const early = inTransaction.map((each) => sendOf(each, difference));
      if (early.length > 0)
        return changing(
          steps,
          (step) => early.includes(step),
          (headers) => omit(headers, "transaction"),
        );
      const isLateEvent = (each: Delivery) => isDelayed(each) && missedSubscribe(each);
      const fillsWindow = (each: Delivery) => isDelayed(each) && has(each.asked, WINDOWS);
      const isCaused = isOfOrder
        ? ours.deliveries.some(isDelayed) && agreeOn(difference, (each) => !isDelayed(each))
        : disputed(difference).some((each) => isLateEvent(each) || fillsWindow(each));
      return isCaused && withoutHeaders(steps, "send", ...DELAYS);
    },
  },
  {
    title:
      "A window of bytes may hold a few messages more or fewer, and consumers with different selectors or `no-local` do not take strict turns",
    because: "Frames differ in size. Each selector reads the queue by itself, so the first to ask gets the message",
    without(difference, steps) {
      const messages = disputed(difference);
      // No MESSAGE in a script has over 400 bytes, and the default window is 10 KiB.
      const full = messages.find(({ held, asked }) => held > 25 && !has(asked, WINDOWS));
      const isFull = (step: Step) => step.do === "subscribe" && step.headers?.id === full?.asked.id;
      if (full) return changing(steps, isFull, (headers) => ({ ...headers, [WINDOWS[0]]: "-1" }));
      const hasRival = (one: Delivery) =>
        messages.some(
          (other) => other.body === one.body && FILTERS.some((name) => other.asked[name] !== one.asked[name]),
        );
      return messages.length > 0 && messages.every(hasRival) && withoutHeaders(steps, "subscribe", ...FILTERS);
    },
  },
  {
    title: "A message that expires in a queue that nobody reads is in `ExpiryQueue` at once",
    because: "Artemis looks for such messages every 30 seconds",
    leftover({ at, delivery: { headers } }, { steps }) {
      const isRead = (step: Step) =>
        step.draining && unprefixed(step.headers?.destination).split("::").at(-1) === headers._AMQ_ORIG_QUEUE;
      const isNamed = (step: Step) => unprefixed(step.headers?.destination).endsWith(`::${headers._AMQ_ORIG_QUEUE}`);
      return at === "ours" && headers.destination.endsWith("ExpiryQueue") && steps.some(isNamed) && !steps.some(isRead);
    },
  },
];
