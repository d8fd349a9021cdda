import { z } from "zod";
import { MESSAGE_STATES } from "../../broker/management/channel-manager.ts";
import { PATTERNS } from "../../broker/message.ts";
import { CAUSES } from "../../broker/queues/dead-letters.ts";
import { count, through, time } from "./basics.ts";

export const Content = z.object({
  metadata: z.string(),
  tags: z.record(z.string(), z.string()),
  body: z.string(),
  encoding: z.enum(["utf8", "base64"]),
  size: count.describe("Of the whole body, in bytes"),
  truncated: z.boolean(),
  excerpt: z.string().optional().describe("The text around the first place in the body that a search found"),
});

const DeadLetter = z.object({
  origin: z.string().describe("The queue that it came from"),
  cause: z.enum(CAUSES).nullable(),
  reason: z.string().nullable(),
  attempts: count.nullable(),
  at: time.nullable(),
});

export const KeptMessage = Content.extend({
  sequence: count,
  timestamp: time,
  client_id: z.string().nullable(),
  state: z.enum(MESSAGE_STATES).nullable().describe("null in a store"),
  held_by: z.object({ connection_id: z.string(), client_id: z.string() }).nullable(),
  priority: count.nullable(),
  group: z.string().nullable(),
  deliveries: count.nullable(),
  reason: z.string().nullable().describe("What a consumer last said about a failure"),
  deliver_at: time.nullable().describe("When its delay, or its wait for a retry, ends"),
  expires_at: time.nullable(),
  dead_letter: DeadLetter.nullable(),
  topic: z.string().nullable().describe("Where an event that a queue collected was published"),
});
export const Messages = z.object({
  messages: z.array(KeptMessage).describe("Oldest first"),
  next_after: count.nullable().describe("The `after` of the next page; null on the last"),
  previous_before: count.nullable().describe("The `before` of the page before; null on the first"),
  scanned: count.describe("How many messages were looked at. A search's page can be empty and yet not be the last"),
  out_of_reach: count.describe("Messages that the back end does not show: KubeMQ shows only the head of a queue"),
  through,
});

export const Match = KeptMessage.extend({ pattern: z.enum(["queues", "store"]), channel: z.string() });
export const Matches = Messages.pick({ scanned: true, out_of_reach: true }).extend({
  matches: z.array(Match).describe("By the channel's name, and then oldest first"),
  next: z.string().nullable().describe("The `cursor` of the next page; null on the last"),
  note: z.string().optional().describe("What the search cannot reach"),
});

export const Counted = z.object({
  count,
  through: z.string().describe("Pass it to an action, which then reaches only these messages"),
});

export const DeadLetterGroups = z.object({
  groups: z.array(DeadLetter.pick({ cause: true, reason: true }).extend({ count })).describe("Largest first"),
  others: count.describe("Dead letters in none of these groups, whose number is limited"),
  out_of_reach: count,
  through,
});

export const Affected = z.object({
  count,
  held: count.nullable().describe("Left as they were, since a consumer holds them; null if the back end cannot tell"),
  skipped: count.describe("Named, but gone; or not the kind of message that the action is for"),
  note: z.string().optional().describe("Why messages whose wait has ended do not go to a consumer now"),
});
export const Imported = z.object({
  count,
  held: count.optional().describe("Lines that were left out, since a consumer held their messages during the export"),
  expired: count.optional().describe("Those of `count` whose own expiry had passed, so that no consumer gets them"),
});

export const Reply = Content.extend({ executed: z.boolean(), error: z.string() });
export const SentTo = z.object({
  pattern: z.enum(PATTERNS),
  name: z.string(),
  outcome: z.enum(["queued", "stored", "delayed", "published", "answered", "duplicate", "unheard", "uncertain"]),
  detail: z.string().describe("The outcome in words"),
});
export const Sent = z.object({
  channels: z.array(SentTo).describe("Where it went"),
  deliver_at: time.nullable(),
  reply: Reply.nullable().describe("To a command or query"),
  notes: z.array(z.string()).describe("What the sender may not expect"),
});

export const Resent = Sent.extend({ replaced: z.boolean().describe("The original has been discarded") });

export const TailLine = z.discriminatedUnion("type", [
  z.object({ type: z.literal("live") }).describe("First, and then every few seconds"),
  Content.extend({ type: z.literal("event"), channel: z.string(), timestamp: time }),
  z.object({ type: z.literal("skipped"), count }),
  z.object({ type: z.literal("end"), reason: z.string() }),
]);
