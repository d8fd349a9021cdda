// Selectors, which of the two brokers only ActiveMQ has.
import type { Headers, Script } from "./stage.ts";

const MESSAGES: Record<string, Headers> = {
  a: { colour: "red", size: 5, price: "2.5", flag: "true", type: "order", priority: 7, "correlation-id": "c1" },
  b: { colour: "blue", size: 10, price: "10.0", flag: "false", code: "50%", persistent: "true", "x-zone": "eu" },
  c: { colour: "Red", size: -3, code: "a_b", owner: "o'neil", JMSXGroupID: "g" },
  d: { colour: "", code: "axb" },
  e: {},
};

const ON_STRINGS = [
  "colour = 'red'",
  "colour <> 'red'",
  "colour = ''",
  "size = size AND size IS NOT NULL",
  "Colour = 'red'",
  "size = '5'",
  "price = '10'",
  "owner = 'o''neil'",
  "colour = 'red' or colour = 'blue' AnD size = '5'",
  "(colour = 'red' OR colour = 'blue') AND size = '10'",
  "colour IS NULL",
  "size IS NOT NULL",
  "NOT (size = '5')",
  "NOT (missing = 'x')",
  "missing = 'x' OR colour = 'red'",
  "NOT (missing = 'x' AND colour = 'red')",
  "NOT (missing = 'x' OR colour = 'red')",
  "colour IN ('red', 'blue')",
  "colour NOT IN ('red', 'blue')",
  "colour LIKE '%ed'",
  "colour LIKE '_e_'",
  "colour LIKE '%'",
  "colour LIKE 'r.d'",
  "colour NOT LIKE 'b%'",
  "code LIKE 'a_b'",
  "code LIKE 'a!_b' ESCAPE '!'",
  "code LIKE '%!%' ESCAPE '!'",
  "TRUE",
  "FALSE",
  "JMSType = 'order'",
  "JMSCorrelationID = 'c1'",
  "JMSPriority > 4",
  "JMSPriority = 4",
  "JMSDeliveryMode = 'PERSISTENT'",
  "JMSDeliveryMode = 'NON_PERSISTENT'",
  "JMSTimestamp > 0",
  "JMSExpiration = 0",
  "JMSXGroupID = 'g'",
];

/** ActiveMQ's STOMP connector turns on `convert_string_expressions` by itself. */
const ON_NUMBERS = [
  "size = 5",
  "size <> 5",
  "size > 5",
  "size <= 5",
  "7 < size",
  "size = -3",
  "price > 2.4",
  "price = 10.0",
  "price < 1.0e1",
  "size BETWEEN 5 AND 10",
  "size NOT BETWEEN 0 AND 7",
  "NOT (size > 5)",
  "missing > 1 OR size = 5",
  "flag = TRUE",
  "flag = FALSE",
];

/** ActiveMQ converts no header for arithmetic, so these use a field that is a number already. */
const ARITHMETIC = [
  "JMSPriority + 1 = 8",
  "2 + JMSPriority * 2 = 10",
  "-JMSPriority < -5",
  "JMSPriority / 2 = 3.5",
  "JMSPriority % 2 = 1",
];

const BAD = [
  "colour =",
  "colour = 'red",
  "(size = 5",
  "size BETWEEN 1",
  "colour IN ()",
  "colour LIKE 5",
  "a == 1",
  "5",
  "code LIKE 'a' ESCAPE 'xy'",
];

/** Every subscription also takes the last message, which tells that it has had the rest. */
function table(title: string, selectors: string[]): Script {
  return {
    title,
    async play(s) {
      const consumers = [];
      for (const selector of selectors) {
        consumers.push(await s.subscriber(s.topic, { selector: `(${selector}) OR last = 'yes'` }));
      }
      const sender = await s.connect();
      for (const [body, headers] of Object.entries(MESSAGES)) await sender.send(s.topic, body, headers);
      await sender.send(s.topic, "", { last: "yes" });
      for (const [index, consumer] of consumers.entries()) {
        await consumer.until(() => consumer.frames.at(-1)?.headers.last === "yes", "the last message");
        s.note(selectors[index], consumer.frames.map(({ text }) => text).join("") || "none");
      }
    },
  };
}

export const SELECTORS: Script[] = [
  table("selectors on strings, NULL and the JMS names", ON_STRINGS),
  table("selectors with arithmetic", ARITHMETIC),
  table("selectors on numbers", ON_NUMBERS),
  ...Object.entries({
    "a quoted name": `"x-zone" = 'eu'`,
    "nothing in it": "",
    JMSMessageID: "JMSMessageID IS NOT NULL",
    JMSRedelivered: "JMSRedelivered = FALSE",
  }).map(
    ([what, selector]): Script => ({
      title: `a selector with ${what}`,
      play: (s) => s.attempt("SUBSCRIBE", () => s.subscriber(s.topic, { selector })),
    }),
  ),
  table("a selector that compares two missing headers", ["missing = absent"]),
  {
    title: "selectors that do not parse",
    async play(s) {
      for (const selector of BAD) await s.attempt(`[${selector}]`, () => s.subscriber(s.topic, { selector }));
    },
  },
  {
    title: "what no selector matches stays on its queue, and holds up nothing",
    async play(s) {
      for (const colour of ["green", "red", "blue", "red"]) await s.send(s.queue, colour, { colour });
      await s.see("red", await s.subscriber(s.queue, { selector: "colour = 'red'" }), 2);
      await s.see("the rest", await s.subscriber(s.queue), 2);
    },
  },
  {
    title: "browsing with a selector",
    async play(s) {
      for (const colour of ["green", "red"]) await s.send(s.queue, colour, { colour });
      await s.see(
        "browsed",
        await s.subscriber(s.queue, { browser: "true", selector: "colour = 'red'" }),
        2,
        "browser",
      );
      await s.see("left", await s.subscriber(s.queue), 2);
    },
  },
];
