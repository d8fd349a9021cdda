// Where Stompgate means to differ from RabbitMQ.
import type { Difference } from "../compare.ts";
import { nameIn } from "../destinations.ts";
import { type Headers, omit, type Step } from "../script.ts";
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
const TABLE = refusedByTable("rabbitmq");

/** The words with which only one server refused the step's client. */
function refusalBy(server: "theirs" | "ours", difference: Difference) {
  const other = difference[server === "ours" ? "theirs" : "ours"].refused;
  const client = `${difference.step.client}`;
  return (difference.isParting && !(client in other) && difference[server].refused[client]) || "";
}

function withoutRepeatsOf({ step }: Difference, steps: Step[]) {
  const keyOf = ({ do: action, headers = {} }: Step) => JSON.stringify([action, omit(headers, "id", "transaction")]);
  return steps.filter((each) => keyOf(each) !== keyOf(step));
}

function changed(steps: Step[], change: (headers: Headers, step: Step) => Headers): Step[] {
  return steps.map((step) => (step.headers ? { ...step, headers: change(step.headers, step) } : step));
}

const soFar = ({ steps, index }: Difference) => steps.slice(0, index + 1);
const sendOf = (body: string, { steps }: Difference) => steps.find((step) => step.body?.split(" ").includes(body));
/** What we delivered in this step and the broker did not. */
const surplusOf = ({ header, ours, theirs }: Difference) =>
  header ? [] : unmatched(ours.deliveries, theirs.deliveries);

export const RABBITMQ: Meant[] = [
  ...COMMON,
  {
    title:
      "A MESSAGE keeps `persistent:false`. A reply's `destination` is the `/temp-queue/` name, and that of a message from `amq.fanout`, `amq.headers` or `amq.match` does not have the sender's key",
    because: "They are only spelt differently, and `subscription` is the same",
    header: ({ name, theirs, ours }) =>
      (name === "persistent" && theirs === undefined && ours === "false") ||
      (name === "destination" && theirs === "/queue/<made up>" && `${ours}`.startsWith("/temp-queue/")) ||
      (name === "destination" &&
        [theirs, ours].every((each) => /^\/exchange\/amq\.(fanout|headers|match)/.test(`${each}`))),
  },
  {
    ...TABLE,
    title: "Streams are refused: `x-queue-type:stream`, `x-stream-offset` and `x-stream-filter`",
    because:
      "A queue in a stream's place would give each message to one reader only. Use `/topic-store/` with `start-from`",
    without: (difference, steps) =>
      /no stream queues/.test(refusalBy("ours", difference))
        ? changed(steps, (headers) => (headers["x-queue-type"] === "stream" ? omit(headers, "x-queue-type") : headers))
        : TABLE.without?.(difference, steps),
  },
  {
    title: "Some frames that RabbitMQ refuses are served",
    because: "It is harmless",
    without(difference, steps) {
      const words = refusalBy("theirs", difference);
      const { destination = "", "reply-to": replyTo = "" } = difference.step.headers ?? {};
      if (/^(Invalid|Unknown) destination|NOT_FOUND - no queue/.test(words))
        return destination
          ? steps.filter((each) => each.do !== difference.step.do || each.headers?.destination !== destination)
          : withoutRepeatsOf(difference, steps);
      if (/'message-id' is not allowed/.test(words)) return changed(steps, (headers) => omit(headers, "message-id"));
      if (/^Processing error/.test(words) && /^\/(?!temp-queue|queue)/.test(replyTo))
        return changed(steps, (headers) => (headers["reply-to"] === replyTo ? omit(headers, "reply-to") : headers));
    },
  },
  {
    title: "`persistent:false`, `durable:false` and `/exchange/` do not make a queue exclusive or short-lived",
    because: "RabbitMQ then deletes the queue and its messages with the connection, which the client did not ask for",
    without(difference, steps) {
      if (difference.header) return;
      const spelt = (headers: Headers, step: Step): Headers => {
        const isTransient = [headers.persistent, headers.durable].includes("false");
        if (/^\/exchange\//.test(headers.destination) && step.do === "subscribe")
          return { exclusive: "false", ...headers };
        return isTransient && /^(\/queue\/|[^/]+$)/.test(headers.destination)
          ? omit(headers, "persistent", "durable")
          : headers;
      };
      return changed(steps, (headers, step) =>
        soFar(difference).includes(step) && headers.destination ? spelt(headers, step) : headers,
      );
    },
  },
  {
    title: "A frame need not repeat the arguments of its queue",
    because: "x",
    without(difference, steps) {
      const words = refusalBy("theirs", difference);
      if (/inequivalent arg|RESOURCE_LOCKED|invalid (arg|property)/.test(words))
        return withoutRepeatsOf(difference, steps);
    },
  },
  {
    title: `${NOT_IN_STOCK.map((name) => `\`${name}\``).join(", ")} act, and so do Stompgate's own headers`,
    because: "RabbitMQ needs a plug-in or a policy for them, and a program that sends one relies on it",
    without(difference, steps) {
      const used = [...NOT_IN_STOCK, ...OURS].find((name) =>
        soFar(difference).some(({ headers = {} }) => name in headers),
      );
      if (used && (!difference.header || difference.header.name === used))
        return changed(steps, (headers) => omit(headers, used));
    },
  },
];
