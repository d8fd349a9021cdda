// The headers of a SEND that Classic takes for the fields of a JMS message, or for its scheduler.

import type { SendDraft } from "../reading/send.ts";
import { HeaderValue } from "../reading/value.ts";
import { delay, EXPIRES, type SendRow, spelling } from "../shared/policy.ts";
import { jmsName } from "../shared/stand-in.ts";
import { ALWAYS, acts, harmless, NEVER, refused } from "../table.ts";

const REPEATS = "A message is scheduled once. Have its consumer send the next one.";
const DELAY = delay("AMQ_SCHEDULED_DELAY");

function withJmsName(name: string, row: SendRow): SendRow[] {
  const read: SendRow["read"] = (value, send) => (send.get(name) ? undefined : row.read?.(value, send));
  return [{ ...row, read }, jmsName(name, [...row.examples], row.name, row)];
}

// biome-ignore format: reads as a table
export const MESSAGE_ROWS: readonly SendRow[] = [
  ...withJmsName("JMSExpiration", { ...EXPIRES, read: readExpires,
    about: `${EXPIRES.about} With \`persistent:true\`, it then becomes a dead letter. A delay postpones it.` }),
  ...withJmsName("JMSPriority", acts("priority", ["0", "4", "9"],
    "From 0 to 9. It acts in a queue whose [rule](queues.md#settings) has `priority`, which stands for `prioritizedMessages`.",
    readPriority, { sets: "plainPriority", asks: ALWAYS })),
  harmless("persistent", ["true", "false"], "A queue always keeps its messages."),
  acts("JMSDeliveryMode", ["PERSISTENT", "1"], "`PERSISTENT` or 2 is the same as `persistent:true`.", ({ name }, send) => {
    send.rewrite(name);
    send.rewrite("persistent", isPersistent(send) ? "true" : undefined);
  }),
  harmless("timestamp", ["5"], "Passed on. A message that has none gets the time of its SEND.", NEVER),
  jmsName("JMSTimestamp", ["7"], "timestamp"),
  jmsName("JMSCorrelationID", ["c"], "correlation-id"),
  jmsName("JMSType", ["order"], "type"),
  acts("JMSReplyTo", ["mail"], "Becomes `reply-to`. It is a queue's name, unless it begins with `topic://`.", ({ name, text }, send) => {
    send.rewrite(name);
    send.rewrite("reply-to", text.replace(/^(?:(queue|topic):\/\/)?/, (_, kind = "queue") => `/${kind}/`));
  }),
  acts("JMSXUserID", ["admin"], "It is dropped, because consumers take it for the broker's word.", ({ name }, send) => send.rewrite(name)),
  spelling("JMSXGroupID", "group", "A [group](queues.md#groups) stays with the consumer that first got it."),
  harmless("JMSXGroupSeq", ["1", "2", "-1"], "Passed on. It does not move the group to another consumer."),
  DELAY,
  delay("AMQ_SCHEDULED_PERIOD", {
    about: "It is the delay, if `AMQ_SCHEDULED_DELAY` gives none. Consumers do not get the header.",
    read: (value, send) => (msIn(send, DELAY.name) ? send.rewrite(value.name) : delay(value.name).read?.(value, send)),
  }),
  { ...refused("AMQ_SCHEDULED_REPEAT", ["0", "1"], REPEATS), read: readRepeat },
  refused("AMQ_SCHEDULED_CRON", ["0 0 1 1 *"], REPEATS),
  refused("ActiveMQ.Retain", ["true"], "A topic keeps no message for later subscribers. Use `/topic-store/`, and subscribe with `start-from:last`."),
  acts("amq-msg-type", ["text", "bytes"], "With `bytes`, the MESSAGE has `content-length` even if the SEND had none.", (value, send) => {
    if (!/^(text|bytes)$/i.test(value.text)) value.refuse("text or bytes");
    send.isText &&= /^t/i.test(value.text);
  }),
  harmless("transformation", ["jms-byte"], "Bodies pass through unchanged."),
];

function msIn(send: SendDraft, name: string): number {
  return send.get(name)?.signed ?? 0;
}

/** 0 asks for no repeat. Classic's scheduler then drops the header, if the message goes through it. */
function readRepeat(value: HeaderValue, send: SendDraft): void {
  if (value.signed !== 0) send.refuse(value);
  if (send.get(DELAY.name) ?? send.get("AMQ_SCHEDULED_PERIOD")) send.rewrite(value.name);
}

function isPersistent(send: SendDraft): boolean {
  const mode = send.get("JMSDeliveryMode");
  return mode ? /^(2|PERSISTENT)$/i.test(mode.text) : send.get("persistent")?.text === "true";
}

function readPriority(value: HeaderValue, send: SendDraft): void {
  const asked = value.integer();
  const priority = Math.min(Math.max(asked, 0), 9);
  send.asks.plainPriority = priority;
  if (priority !== asked) send.rewrite("priority", String(priority));
}

function readExpires(value: HeaderValue, send: SendDraft): void {
  let time = value.integer("a Unix time in milliseconds, or 0");
  // Classic takes a negative time for none.
  if (time <= 0) return;
  // A scheduled message's time to live starts when the message is due.
  const delayMs = msIn(send, DELAY.name) || msIn(send, "AMQ_SCHEDULED_PERIOD");
  if (delayMs > 0 && time > send.now) {
    time += delayMs;
    send.rewrite("expires", String(time));
  }
  EXPIRES.read?.(new HeaderValue(value.name, String(time)), send);
  if (isPersistent(send)) send.asks.expiresTo = "";
}
