// Random input that is near enough to STOMP to get past the first check.
import { frame } from "../support/stomp-client.ts";
import { type Random, range } from "./support.ts";

const COMMANDS = ["SEND", "SEND", "SEND", "SUBSCRIBE", "SUBSCRIBE", "SUBSCRIBE", "UNSUBSCRIBE", "ACK", "NACK"];
const RARE_COMMANDS = ["CONNECT", "STOMP", "DISCONNECT", "BEGIN", "COMMIT", "MESSAGE", "ERROR", "send", "__proto__"];
const NUMBERS = ["0", "1", "2", "64", "1000", "9007199254740993", "9".repeat(400)];

// biome-ignore format: reads as a table
const USUAL_VALUES: Record<string, string[]> = {
  destination: ["/queue/fuzz", "/queue/dlq/fuzz", "/queue/__proto__", "/topic/fuzz/a", "/topic/fuzz/>", "/topic/fuzz/*", "/topic-store/fuzz", "/reply/r", "/query/fuzz", "/command/fuzz", "/queue//reply/r", "fuzz"],
  id: ["0", "1", "2", "3", "4", "5", "__proto__"],
  ack: ["auto", "client", "client-individual"],
  receipt: ["r", "é", "a\\cb"],
  "reply-to": ["/reply/r"],
  "start-from": ["new", "first", "last", "sequence", "time", "time-delta"],
  "start-value": [...NUMBERS, "2026-01-01T00:00:00Z", "0000-00-00T00:00:00Z"],
  "prefetch-count": NUMBERS, "activemq.prefetchSize": NUMBERS, "ack-timeout": NUMBERS, timeout: NUMBERS,
  "x-delay": NUMBERS, AMQ_SCHEDULED_TIME: NUMBERS, expiration: NUMBERS, expires: NUMBERS, "content-length": NUMBERS,
  "heart-beat": ["0,0", "1,1", "99999999999999999999,1"], "accept-version": ["1.0", "1.1", "1.2"],
  group: ["g"], requeue: ["true", "false"], "message-id": ["1"], "correlation-id": ["c"], "kubemq-metadata": ["m"],
  redelivered: ["true"], subscription: ["0"], transaction: [""], selector: [""], constructor: ["x"], ["__proto__"]: ["x"],
};

// biome-ignore format: reads as a table
const ODD_VALUES = ["", " ", "-1", "1.5", "1e9", "NaN", "0x10", "٣", "\\", "\\n", "\\r", "\\t", "a:b", "a\rb", "/", "/queue/", "/queue/a//b", ">", "\ufeff", "\u2028", "💥".repeat(200), "x".repeat(5000)];
const ODD_BYTES = [0, 10, 13, 58, 92, 0x16, 0x80, 0xc0, 0xff];

/** `ackIds` are real ones, so that answers can hit. */
export function randomFrame(random: Random, ackIds: string[] = []) {
  const command = random.pick(random.chance(0.03) ? RARE_COMMANDS : COMMANDS);
  const names = ["destination", "id", ...range(random.below(4)).map(() => random.pick(Object.keys(USUAL_VALUES)))];
  if (random.chance(0.5)) names.push(command === "SEND" ? "reply-to" : "ack");
  const headers = Object.fromEntries(
    names
      .filter(() => random.chance(0.99))
      .map((name) => [name, random.pick(random.chance(0.03) ? ODD_VALUES : USUAL_VALUES[name])]),
  );
  if (command.endsWith("ACK") && ackIds.length > 0) headers.id = random.pick(ackIds);
  return frame(command, headers, command === "SEND" ? "b".repeat(random.pick([0, 1, 50, 50, 70_000])) : "");
}

export function mutate(random: Random, bytes: Buffer) {
  // Heads are where the parser decides things.
  const at = random.below(random.chance(0.8) ? Math.min(bytes.length, 120) : bytes.length);
  const inserted = random.pick([
    () => Buffer.alloc(0),
    () => Buffer.of(random.pick(ODD_BYTES)),
    () => Buffer.from(range(random.below(20)).map(() => random.below(256))),
    () => bytes.subarray(random.below(bytes.length)).subarray(0, 40),
    () => Buffer.from("h:v\n".repeat(70)),
    () => Buffer.alloc(9000, random.pick(ODD_BYTES)),
  ])();
  return Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + random.pick([0, 0, 1, 5]))]);
}
