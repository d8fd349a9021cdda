// Where Stompgate means to differ from RabbitMQ.
import type { Difference } from "../compare.ts";
import { isTopic, nameIn } from "../destinations.ts";
import { type Delivery, type Headers, omit, SHORT, type Step } from "../script.ts";
import { unmatched } from "../sharing.ts";
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable } from "./rule.ts";

const NOT_IN_STOCK = [
  "x-delay",
  "x-deduplication-header",
  "x-overflow",
  "x-delivery-limit",
  "x-single-active-consumer",
];
const OURS = ["browser", "group", "ack-timeout", "start-from"];
const DECLARES_A_QUEUE = /^(\/queue\/|[^/]+$)/;
const TABLE = refusedByTable("rabbitmq");

/** The words with which only one server refused the step's client. */
function refusalBy(server: "theirs" | "ours", difference: Difference) {
  const other = difference[server === "ours" ? "theirs" : "ours"].refused;
  const client = `${difference.step.client}`;
  return (difference.isParting && !(client in other) && difference[server].refused[client]) || "";
}

function withoutRepeatsOf({ step }: Difference, steps: Step[]) {
  const keyOf = ({ do: action, client, headers = {} }: Step) =>
    JSON.stringify([
      action,
      headers.destination ?? client,
      Object.entries(headers).filter(([name]) => /^(x-|auto|excl|dur|pers)/.test(name)),
    ]);
  return steps.filter((each) => keyOf(each) !== keyOf(step));
}

function changed(steps: Step[], change: (headers: Headers, step: Step) => Headers): Step[] {
  return steps.map((step) => (step.headers ? { ...step, headers: change(step.headers, step) } : step));
}

/** Takes a header out of the steps where it has this value. */
function withoutValue(steps: Step[], name: string, value: string) {
  return changed(steps, (headers) => (headers[name] === value ? omit(headers, name) : headers));
}

const headersSoFar = ({ steps, index }: Difference) => steps.slice(0, index + 1).map(({ headers = {} }) => headers);
const onlyAt = (server: "theirs" | "ours", { header, ours, theirs }: Difference) =>
  header
    ? []
    : server === "ours"
      ? unmatched(ours.deliveries, theirs.deliveries)
      : unmatched(theirs.deliveries, ours.deliveries);
const isSendOf = ({ body }: Delivery, step: Step) => step.body?.split(" ").includes(body);

/** Whether RabbitMQ has no queue for this step's messages: nobody has declared it, or it may have been removed. */
function findsNoQueue(step: Step, steps: Step[]) {
  const { destination = step.do === "reply" ? "/reply-queue/mail" : "" } = step.headers ?? {};
  if (!step.body || /^\/(topic|exchange)\//.test(destination)) return false;
  const name = nameIn(destination);
  const earlier = steps
    .slice(0, steps.indexOf(step))
    .map(({ headers = {} }) => headers)
    .filter(
      ({ destination: other = "/", "x-queue-name": named }) =>
        name === (DECLARES_A_QUEUE.test(other) ? nameIn(other) : /^\/(topic|exch)/.test(other) && named),
    );
  const isPassing = (headers: Headers) =>
    [headers["auto-delete"], headers.exclusive].includes("true") ||
    "x-expires" in headers ||
    !DECLARES_A_QUEUE.test(headers.destination);
  return earlier.some(isPassing) || (earlier.length === 0 && !DECLARES_A_QUEUE.test(destination));
}

export const RABBITMQ: Meant[] = [
  ...COMMON,
  {
    title:
      "A few headers are spelt differently. `persistent` is passed on as it was sent, a reply's `destination` is the `/temp-queue/` name, `destination` has no percent-encoding, a redelivery keeps its `message-id`, and STOMP 1.0 has no escapes",
    because: "They say the same, and RabbitMQ's escapes are against the 1.0 specification",
    header: ({ name, theirs, ours }) =>
      (name === "persistent" && `${theirs ?? false}` === ours?.toLowerCase()) ||
      (name === "destination" && theirs === "/queue/<made up>" && `${ours}`.startsWith("/temp-queue/")) ||
      (ours !== undefined && theirs === ours.replaceAll("\\", "\\\\").replaceAll(":", "\\c")),
    without: (difference, steps) =>
      refusalBy("theirs", difference) === "closed with no ERROR" &&
      difference.theirs.wrote.some((frame) => frame.includes("note:back\\slash")) &&
      withoutValue(steps, "note", "back\\slash"),
  },
  {
    title: "Streams are refused: `x-queue-type:stream`, `x-stream-offset` and `x-stream-filter`",
    because:
      "A queue in a stream's place would give each message to one reader only. Use `/topic-store/` with `start-from`",
    without: (difference, steps) =>
      /no stream queues/.test(refusalBy("ours", difference))
        ? withoutValue(steps, "x-queue-type", "stream")
        : TABLE.without?.(difference, steps),
  },
  {
    title:
      "Some frames that RabbitMQ refuses are served: `/temp-queue/` as a destination, `/temp-topic/`, a name with a `/` or an unknown prefix, an `/amq/queue/` that does not exist yet (unless there is a definitions file), `message-id` on a SEND, an ACK after UNSUBSCRIBE, and a frame whose queue arguments differ from the queue's or do not suit its type",
    because:
      "Serving them harms no program that works on RabbitMQ. Arguments that would shorten a queue's life or change its limits are still refused",
    without(difference, steps) {
      const words = refusalBy("theirs", difference);
      const { do: action, headers: { destination, "reply-to": replyTo = "" } = {} } = difference.step;
      if (destination && /^(Invalid|Unknown) destination|NOT_FOUND - no queue/.test(words))
        return steps.filter((each) => each.do !== action || each.headers?.destination !== destination);
      if (/'message-id' is not allowed/.test(words)) return changed(steps, (headers) => omit(headers, "message-id"));
      if (/^Processing error/.test(words) && replyTo.startsWith("/temp-topic/"))
        return withoutValue(steps, "reply-to", replyTo);
      const whileDraining =
        difference.leftover?.at === "ours" && difference.theirs.refused[`${difference.step.client}`];
      if (/inequivalent arg|RESOURCE_LOCKED|invalid (arg|property)/.test(whileDraining || words))
        return withoutRepeatsOf(difference, steps);
    },
  },
  {
    title:
      "Only `exclusive:true` and `auto-delete:true` make a named queue exclusive or short-lived, and not `persistent:false`, `durable:false` or `/exchange/`. A topic's queue that has no name always ends with its subscription",
    because:
      "RabbitMQ deletes the first kind with the connection, unasked. With `auto-delete:false` it lets the second fill for ever, where no client can read it",
    without(difference, steps) {
      const keptAlive = (headers: Headers, { do: action }: Step): Headers => {
        const { destination = "/", persistent, durable } = headers;
        const isNamed = "x-queue-name" in headers || [persistent, durable].includes("true");
        if (action === "subscribe" && isNamed && destination.startsWith("/exchange/"))
          return { exclusive: "false", ...headers };
        if (action === "subscribe" && !isNamed && isTopic(destination) && "x-dead-letter-exchange" in headers)
          return omit(headers, "auto-delete");
        return DECLARES_A_QUEUE.test(destination) && [persistent, durable].includes("false")
          ? omit(headers, "persistent", "durable")
          : headers;
      };
      const earlier = difference.steps.slice(0, difference.index + 1);
      return (
        !difference.header &&
        changed(steps, (headers, step) => (earlier.includes(step) ? keptAlive(headers, step) : headers))
      );
    },
  },
  {
    title:
      "A message or dead letter for a queue that does not exist makes the queue. One with a time to live of 0 is delivered again if its consumer gives it back within 5 seconds. A full queue may keep more than its limit when it gets dead letters, or a transaction's NACK together with its SENDs",
    because: "RabbitMQ discards them in silence",
    without(difference, steps) {
      const surplus = onlyAt("ours", difference);
      const meetsQueue = /exists, and/.test(refusalBy("ours", difference));
      const dropped = steps.filter(
        (step) =>
          (surplus.some((each) => isSendOf(each, step)) || (meetsQueue && steps.indexOf(step) < difference.index)) &&
          findsNoQueue(step, steps),
      );
      const [first] = steps;
      const deadLetter = surplus.find(({ headers }) => "x-last-death-reason" in headers);
      if (deadLetter && first.body !== "m0")
        return [
          { ...first, do: "send", headers: { destination: deadLetter.headers.destination }, body: "m0" },
          ...steps,
        ];
      if (dropped.length > 0) return steps.filter((step) => !dropped.includes(step));
      const isOverLimit = ({ headers }: Delivery) =>
        "x-last-death-reason" in headers || (difference.step.do === "commit" && headers.redelivered === "true");
      const limited = (surplus.length > 0 ? difference.ours.deliveries : [])
        .filter(isOverLimit)
        .map(({ headers }) => nameIn(headers.destination));
      const unlimited = changed(steps, (headers) =>
        limited.includes(headers["x-queue-name"] ?? nameIn(headers.destination ?? ""))
          ? omit(headers, "x-max-length", "x-max-length-bytes")
          : headers,
      );
      if (JSON.stringify(unlimited) !== JSON.stringify(steps)) return unlimited;
      return (
        surplus.some(({ headers }) => headers.redelivered === "true") &&
        withoutValue(withoutValue(steps, "expiration", "0"), "x-message-ttl", "0")
      );
    },
  },
  {
    title:
      "A dead letter that would reach nobody waits in `/queue/dlq/<queue>`, and so does one whose client gave an empty `x-dead-letter-exchange` and no routing key. A message expires wherever it is in its queue, though while the queue has consumers that may be a second late, and out of order",
    because:
      "A dead letter is never discarded for want of a route. RabbitMQ notices an expiry only at the head of the queue",
    order: ({ theirs, ours }) => {
      const alive = (all: Delivery[]) =>
        all.filter(({ headers }) => headers["x-last-death-reason"] !== "expired").map(({ body }) => body);
      return `${alive(theirs.deliveries)}` === `${alive(ours.deliveries)}`;
    },
    without(difference, steps) {
      const early = onlyAt("ours", difference).filter(({ headers }) => headers["x-last-death-reason"] === "expired");
      const waitsBehindAnother = (headers: Headers, step: Step) =>
        early.some((each) => isSendOf(each, step)) &&
        steps
          .slice(0, steps.indexOf(step))
          .some(
            (each) =>
              each.body &&
              each.headers?.destination === headers.destination &&
              each.headers.expiration !== headers.expiration,
          );
      if (early.length > 0)
        return changed(steps, (headers, step) =>
          waitsBehindAnother(headers, step) ? omit(headers, "expiration") : headers,
        );
      const isRouted = (headers: Headers) =>
        headers["x-dead-letter-exchange"] !== "" || "x-dead-letter-routing-key" in headers;
      return (
        onlyAt("theirs", difference).some(({ headers }) => "x-last-death-reason" in headers) &&
        changed(steps, (headers) =>
          isRouted(headers) ? headers : omit(headers, "x-dead-letter-exchange", "x-dead-letter-routing-key"),
        )
      );
    },
  },
  {
    title:
      "A quorum queue delivers all of its high-priority messages first, puts what consumers give back in the order sent, gives a new subscription a new window, obeys `x-expires` on time, and counts a dead letter's deliveries afresh. A full queue with priorities drops its oldest message",
    because:
      "RabbitMQ lets one normal message through for every two high ones, promises no order for redeliveries, looks at `x-expires` only every few seconds, and stalls a subscription that has the `id` of an earlier one with a full window. It marks a dead letter from one quorum queue as redelivered in the next. Its full queue drops the most urgent message",
    header: ({ name, frame }) =>
      ["redelivered", "x-delivery-count"].includes(name) &&
      "x-delivery-count" in frame &&
      "x-last-death-queue" in frame,
    without(difference, steps) {
      const all = headersSoFar(difference);
      const isOfOrder = difference.isOfOrder || /other messages/.test(difference.kind);
      const mayDiffer =
        all.some(({ priority }) => Number(priority) > 4) ||
        difference.theirs.deliveries.some(
          ({ headers }) => "x-delivery-count" in headers || headers["x-last-death-reason"] === "maxlen",
        );
      const left = steps.slice(0, difference.index).filter((each) => each.do === "unsubscribe");
      const reusesId = onlyAt("ours", difference).some(({ client, asked }) =>
        left.some((each) => each.client === client && each.headers?.id === asked.id),
      );
      const expiresLate =
        onlyAt("theirs", difference).length > 0 && all.some((headers) => headers["x-expires"] === SHORT);
      const isFullAndRanked = all.some(
        (headers) => "x-max-priority" in headers && ("x-max-length" in headers || "x-max-length-bytes" in headers),
      );
      if (isFullAndRanked && (isOfOrder || difference.leftover))
        return changed(steps, (headers) => omit(headers, "priority"));
      return (reusesId || expiresLate || (isOfOrder && mayDiffer)) && withoutValue(steps, "x-queue-type", "quorum");
    },
  },
  {
    title:
      "With `ack:client`, an ACK or NACK covers the earlier messages of its own subscription only, and none that an open transaction has answered",
    because:
      "RabbitMQ also settles those of the connection's other subscriptions, against the specification, and so can lose them. It also settles the transaction's, whose COMMIT then fails",
    without({ header, index }, steps) {
      const answer = steps.slice(0, index + 1).find(({ do: action, client, headers }, at) => {
        const own = steps.slice(0, at).filter((each) => each.client === client);
        const connection = own.slice(own.findLastIndex((each) => /connect|drop/.test(each.do)) + 1);
        const modes = connection.flatMap(({ headers }) => headers?.ack ?? []).filter((mode) => mode !== "auto");
        const sinceBegin = connection.slice(connection.findLastIndex((each) => /begin|commit|abort/.test(each.do)) + 1);
        const overtakes =
          !headers?.transaction && sinceBegin.some((each) => /ack$/.test(each.do) && each.headers?.transaction);
        return /ack$/.test(action) && (modes.length > 1 || overtakes) && modes.includes("client");
      });
      if (!answer || header) return;
      return changed(steps, (headers, { client }) =>
        client === answer.client && headers.ack === "client" ? { ...headers, ack: "client-individual" } : headers,
      );
    },
  },
  {
    title: `${NOT_IN_STOCK.map((name) => `\`${name}\``).join(", ")} and Stompgate's own headers act`,
    because:
      "A stock RabbitMQ passes over them in STOMP, but a program that sends one relies on the plug-in or policy that does the same",
    without(difference, steps) {
      const used = [...NOT_IN_STOCK, ...OURS].find((name) =>
        headersSoFar(difference).some((headers) => name in headers),
      );
      if (
        used &&
        (!difference.header || difference.header.name === used || difference.header.ours === "delivery_limit")
      )
        return changed(steps, (headers) => omit(headers, used));
    },
  },
];
