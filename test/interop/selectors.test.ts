// Plays generated selectors and messages to each real broker, and compares what it delivers with what ours match.
// SELECTOR_SEED and SELECTOR_ROUNDS make it look elsewhere, and for longer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Selector, type SelectorDialect } from "../../src/broker/selector/selector.ts";
import { SelectorError } from "../../src/broker/selector/tokens.ts";
import { Tags } from "../../src/broker/tags.ts";
import { StompClient } from "../support/stomp-client.ts";
import { skipWithout } from "../support/tools.ts";
import { GUEST, PEERS, startPeer } from "./peers/brokers.ts";
import { type Generated, generator, REASONS, type Sent } from "./selectors-generator.ts";

const SEED = Number(process.env.SELECTOR_SEED ?? 1);
const ROUNDS = Number(process.env.SELECTOR_ROUNDS ?? 30);
const SELECTORS_PER_ROUND = 100;
const MESSAGES_PER_ROUND = 20;

/** It has the lowest priority, so that it overtakes no other. */
const LAST = { last: "yes", priority: "0" };

/** What we may refuse though the broker accepts it. */
const FAIR_REFUSAL =
  /cannot be selected on|nor is any other function|join texts|a comment must|NULL equals nothing|(a number|text|"\)") is expected/;

const escaped = (text: string) => text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll(":", "\\c");
const connect = async (port: number) => (await StompClient.open(port)).handshake(GUEST);

/** Every subscription also takes the last message, which tells that it has had the rest. */
const written = ({ prefix, text }: Generated) => `${prefix}last = 'yes' OR (${text})`;

/** Returns which messages each selector got, by their positions. A selector that the broker refuses has no entry. */
async function play(port: number, destination: string, selectors: Generated[], messages: Sent[]) {
  const got = new Map<Generated, Set<number>>();
  const consumer = await connect(port);
  const topic = { "subscription-type": "MULTICAST" };
  // A refusal may end the connection, so each selector is first tried on one that can be spared.
  let probe = await connect(port);
  for (const [id, each] of selectors.entries()) {
    const selector = escaped(written(each));
    try {
      await probe.subscribe(`${destination}.probe`, { ...topic, id, selector });
    } catch (error) {
      if ((error as { actual?: string }).actual !== "ERROR") throw error;
      probe.destroy();
      probe = await connect(port);
      continue;
    }
    await consumer.subscribe(destination, { ...topic, id, selector });
    got.set(each, new Set());
  }
  for (const [index, headers] of [...messages, LAST].entries())
    await probe.send(destination, `${index}`, {
      ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, escaped(value)])),
      "destination-type": "MULTICAST",
    });
  const hasAll = () => consumer.frames.filter(({ headers }) => headers.last).length === got.size;
  await consumer.until(hasAll, "the last message");
  for (const { headers, text } of consumer.frames) got.get(selectors[Number(headers.subscription)])?.add(Number(text));
  for (const client of [probe, consumer]) client.destroy();
  return got;
}

async function compare(port: number, dialect: SelectorDialect) {
  const generate = generator(SEED, dialect);
  const differences: string[] = [];
  const counts = new Map<string, number>();
  const count = (what: string) => counts.set(what, (counts.get(what) ?? 0) + 1);
  for (let round = 0; round < ROUNDS; round++) {
    const selectors = Array.from({ length: SELECTORS_PER_ROUND }, generate.selector);
    const messages = Array.from({ length: MESSAGES_PER_ROUND }, generate.message);
    const tags = messages.map((sent) => Tags.from({ timestamp: `${Date.now()}`, ...sent }));
    const got = await play(port, `/topic/selectors${SEED}.round${round}`, selectors, messages);
    for (const [each, theirs] of got) {
      count("selectors that the broker accepted");
      const text = JSON.stringify(each.prefix + each.text);
      let ours: Selector;
      try {
        // By way of its stored text, as a durable subscription's selector goes.
        ours = new Selector(new Selector(written(each), dialect).text);
      } catch (error) {
        if (!(error instanceof SelectorError)) throw error;
        if (FAIR_REFUSAL.test(error.message)) count(`refused: ${error.message.replace(/ at position.*/, "")}`);
        else differences.push(`${text} is refused: ${error.message}`);
        continue;
      }
      for (const [index, sent] of messages.entries()) {
        const reason = each.excuse(sent);
        if (ours.matches(tags[index]) === theirs.has(index)) count("answers alike");
        else if (reason) count(`answers that differ because ${REASONS[reason]}`);
        else {
          differences.push(`${text} is ${theirs.has(index)} to the broker for ${JSON.stringify(sent)}`);
          break;
        }
      }
    }
  }
  return { differences, counts };
}

for (const [profile, dialect] of [
  ["activemq", "classic"],
  ["artemis", "artemis"],
] as const) {
  const { name, missing } = PEERS[profile];
  const skip = skipWithout(!missing, `${missing}`);
  test(`generated selectors choose the messages that they do in ${name}`, { skip, timeout: 600_000 }, async (t) => {
    const { differences, counts } = await compare((await startPeer(t, profile)).stomp, dialect);
    for (const [what, count] of counts) t.diagnostic(`${count} ${what}`);
    assert.deepEqual(differences.toSorted((a, b) => a.length - b.length).slice(0, 20), []);
    assert.ok((counts.get("answers alike") ?? 0) > 0.6 * ROUNDS * SELECTORS_PER_ROUND * MESSAGES_PER_ROUND);
  });
}
