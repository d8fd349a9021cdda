// What became of a message that an operator has sent, in words that the dashboard repeats.
import type { Send, SendTally } from "../../broker/broker.ts";
import { offers } from "../../broker/capabilities.ts";
import { infoOf } from "../../broker/management/channel-manager.ts";
import type { AdminOptions } from "../options.ts";
import type { SentTo, Shape } from "../shapes/index.ts";

type SendOutcome = Pick<Shape<typeof SentTo>, "outcome" | "detail">;

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Why a queue's messages go to nobody at present, if that is so. */
export async function whyWaiting({ broker }: AdminOptions, queue: string): Promise<string | undefined> {
  const { isPaused, consumers } = (await infoOf(broker.channels, "queues", queue).catch(() => undefined)) ?? {};
  if (isPaused) return "The queue is paused";
  if (consumers !== 0) return undefined;
  return `The queue has no consumer${offers(broker.capabilities, "local storage") ? "" : " on this gateway"}`;
}

/** Call once the send is confirmed. */
export async function outcomeOf(options: AdminOptions, send: Send, tally: SendTally): Promise<SendOutcome> {
  const { broker } = options;
  const { pattern, message, policy } = send;
  const waiting = pattern === "queues" && (await whyWaiting(options, message.channel));
  if (tally.isDuplicate)
    return { outcome: "duplicate", detail: "It was dropped, since an earlier message had its de-duplication id" };
  if (policy?.deliverAt !== undefined) return { outcome: "delayed", detail: "It waits for the end of its delay" };
  if (pattern === "store") return { outcome: "stored", detail: "It is stored" };
  if (pattern === "queues" && policy?.nowOrNever)
    return { outcome: "uncertain", detail: "It has expired, unless a consumer took it at once" };
  if (pattern === "queues") return { outcome: "queued", detail: waiting ? `${waiting}, so it waits` : "It is queued" };

  if (!offers(broker.capabilities, "local storage")) {
    const { isHeard, queues } = broker.routeOf(message.channel, message.tags);
    return isHeard || queues.length > 0
      ? { outcome: "published", detail: "It is an event, on a topic that has listeners" }
      : { outcome: "uncertain", detail: "It is an event. Nobody listens on this gateway, and KubeMQ does not tell" };
  }
  const { subscribers, queues } = tally;
  const takers = [subscribers > 0 && counted(subscribers, "subscriber"), queues > 0 && counted(queues, "queue")];
  return takers.some(Boolean)
    ? { outcome: "published", detail: `It is an event, and reached ${takers.filter(Boolean).join(" and ")}` }
    : {
        outcome: "unheard",
        detail: "It is an event, and nobody got it. Only /queue/ and /topic-store/ keep a message",
      };
}
