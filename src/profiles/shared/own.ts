// The rows that every profile has: the specification's, and our own, which no other broker uses.

import { channelProblem } from "../../broker/channel.ts";
import { DEDUP_ID, GROUP, PRIORITY } from "../../broker/queues/header-names.ts";
import { quote } from "../../codec/frame.ts";
import { ACK_MODES } from "../commands.ts";
import type { SendDraft } from "../reading/send.ts";
import { parseStoreStart } from "../reading/store-start.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ProtocolError } from "../refusals.ts";
import { ALWAYS, acts, form, type Table } from "../table.ts";
import { wildcard } from "./names.ts";
import { delay, keyOf, waitsInQueues } from "./policy.ts";

const MAX_GROUP_LENGTH = 255;
/** A reason stays in memory with each later delivery of its message, however many are in flight. */
const MAX_REASON_LENGTH = 8192;
const LOOSE_NAME = /[:;]|\S \S|^[./]|[./]$|[./][./]/;

// biome-ignore format: reads as a table
export const OWN: Partial<Table> = {
  destination: [
    wildcard("*", "*", ["/topic/orders.*"], "One segment, in a SUBSCRIBE."),
    form("loose name", [], "A name may hold `:`, `;`, inner spaces and empty segments.",
      ({ name, lastPrefix }) => LOOSE_NAME.test(name) && !lastPrefix.includes("temp-"), { setting: "looseNames",
      elsewhere: { refusal: "invalid destination", instead: 'A name cannot hold white space, ":", ";" or an empty segment.' } }),
    form("dotted destination", [], "A MESSAGE's `destination` is spelt as its subscriber spelt it, and not with slashes.",
      ({ isSubscribing, lastPrefix, name }) => isSubscribing && lastPrefix !== "" && name.includes("."), { setting: "echoDestination" }),
  ],
  SEND: [
    acts("transaction", [], "The frame takes effect at its [transaction](#transactions)'s COMMIT.", undefined, { setting: "transactions",
      elsewhere: { refusal: "transactions not supported", instead: "Send without BEGIN, COMMIT, ABORT or a transaction header, and ask for receipts instead." } }),
    delay("stompgate-delay"),
    acts(PRIORITY, [], "From 0 to 9. In a queue, a higher priority goes first.", (value, send) => {
      if (waitsInQueues(value, send)) send.asks.priority = value.whole("a whole number from 0 to 9", 0, 9);
    }, { sets: "priority", asks: ALWAYS }),
    acts(GROUP, [], "In a queue, a group's messages go in order, to one consumer at a time.", (value, send) => {
      if (waitsInQueues(value, send)) send.asks.group = keyOf(value);
    }, { sets: "group", asks: ALWAYS }),
    acts(DEDUP_ID, [], "A queue takes only the first message with this id.", readDedupId, { sets: "dedupId" }),
  ],
  SUBSCRIBE: [
    acts("ack", [], "`auto`, `client` or `client-individual`.", readAckMode),
    acts("stompgate-prefetch", [], "The most deliveries in flight.", (value, draft) => draft.prefetch(value.whole("a whole number from 1", 1))),
    acts("ack-timeout", [], "The ms that a delivery may go unanswered.", readAckTimeout),
    acts("browser", [], "Shows a queue's messages, and takes none.", (value, draft) => { draft.isBrowser = draft.readsQueue && value.boolean(); }),
    acts("group", [], "The subscribers of a topic, the store or requests that name one group share the messages.", readGroup),
    acts("start-from", [], "Where a store subscription starts.", readStart),
    acts("start-value", [], "The sequence or time for `start-from`.", readStart),
    acts("stompgate-responder", [], "The subscriber answers commands or queries.", (value, draft) => { draft.isResponder = value.boolean(); }),
  ],
  UNSUBSCRIBE: [
    acts("stompgate-drain", [], "The deliveries in flight can still be answered.", (value, draft) => { draft.drains = value.boolean(); }),
  ],
  NACK: [
    acts("stompgate-delay", [], "The message comes back after this many ms.", (value, nack) => {
      nack.delayMs = value.whole("a whole number of milliseconds");
      nack.requeues ||= !nack.get("requeue")?.isFalse;
    }),
    acts("stompgate-requeue", [], "Whether the message comes back, or becomes a dead letter.", (value, nack) => { nack.requeues = value.boolean(); }),
    acts("stompgate-reason", [], "Why the message failed.", (value, nack) => { nack.reason = value.text.slice(0, MAX_REASON_LENGTH); }),
  ],
};

function readDedupId(value: HeaderValue, send: SendDraft): void {
  if (send.destinations.some(({ pattern }) => pattern !== "queues"))
    throw new ProtocolError("not supported", `Only a queue de-duplicates. Remove ${DEDUP_ID}, or send to /queue/.`);
  send.asks.dedupId = keyOf(value);
}

function readAckMode({ text }: HeaderValue, draft: SubscribeDraft): void {
  const mode = ACK_MODES.find((each) => each === text);
  if (!mode)
    throw new ProtocolError(
      "invalid subscription",
      `ack must be auto, client or client-individual, not ${quote(text)}.`,
    );
  draft.ack = mode;
}

function readAckTimeout(value: HeaderValue, { profile: { settings }, consuming, readsQueue }: SubscribeDraft): void {
  if (!readsQueue) return;
  const capMs = Math.max(settings.maxAckTimeoutSeconds, settings.queueAckTimeoutSeconds) * 1000;
  const accepts = `milliseconds up to ${capMs} (STOMPGATE_MAX_ACK_TIMEOUT_SECONDS), or 0 for no timeout`;
  consuming.ackTimeoutMs = value.whole(accepts, 0, capMs);
}

function readGroup(value: HeaderValue, draft: SubscribeDraft): void {
  const { text } = value;
  if (text === "" || draft.destinations.every(({ pattern }) => pattern === "queues" || pattern === "reply")) return;
  if (text.length > MAX_GROUP_LENGTH || text.includes("/") || channelProblem(text, false))
    value.refuse(`a name of up to ${MAX_GROUP_LENGTH} characters with no white space, "/", ":", ";" or wildcard`);
  draft.group = text;
  // A queue of the subscription's own would give each member every event.
  if (!draft.collector?.queue) draft.collector = undefined;
}

function readStart(_: HeaderValue, draft: SubscribeDraft): void {
  if (!draft.destinations.some(({ pattern }) => pattern === "store")) return;
  const from = draft.get("start-from")?.text ?? draft.start.from;
  draft.start = parseStoreStart(from, draft.get("start-value")?.text, draft.profile.clock.now());
}
