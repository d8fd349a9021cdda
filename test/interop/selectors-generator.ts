// Makes selectors and messages from a seed. Each selector knows the messages on which we differ from the broker by
// design, so that any other difference is a failure.
import type { SelectorDialect } from "../../src/broker/selector/selector.ts";

export type Sent = Record<string, string>;

export const REASONS = {
  narrow: "the broker cannot read a header as a number that is wider than the one it is compared with",
  arithmetic: "a calculation on a header that Artemis cannot read ends the whole selector",
  sign: "Classic reads no header as a number in a calculation",
  overflow: "the broker lets whole numbers overflow, rounds them for %, and orders -0.0 and NaN among the numbers",
  missing: "the broker finds two missing values equal, and a value unequal to a missing one on its right",
  precedence: "Artemis applies NOT before a comparison, against JMS",
  flag: "Classic reads a header as a boolean only beside = or <>",
  moved: "Classic hides the headers that it moves into JMS fields",
  reply: "a reply address may also be written as it was sent",
};
export type Reason = keyof typeof REASONS;

export interface Generated {
  prefix: string;
  text: string;
  excuse(sent: Sent): Reason | undefined;
}

const words = (text: string) => text.split(" ");
const WHOLES = words("0 1 2 5 7 8 10 15 -1 -3 -10 +5 007 010 255 2147483647 -2147483648");
const LONGS = words(
  "2147483648 1700000000000 9007199254740992 9007199254740993 1234567890123456789 1234567890123456788 " +
    "9223372036854775807 -9223372036854775808",
);
const DECIMALS = words("2.5 10.0 5. .5 -2.5 1e1 1E+1 25e-1 0.1 1e400 5d 2.5F Infinity -Infinity 0x10 5L 1,5 1_0");
const FLAGS = words("true TRUE tRuE false FALSE yes 1");
const TEXTS = [
  ...words("red Red a_b axb a%b 50% a\\b a\\_b \\ a!b a! ! % _ it's '' é É 😀 😀x ￮ a.b a*b [a] a:b /*x*/ --"),
  ...["", "a b", "a\nb"],
];
const LITERALS = words(
  "0 1 2 5 7 8 10 15 255 010 017 007 00 0xA 0XfF 0x0 10L 5l 2147483647 2147483648 1700000000000 9007199254740993 " +
    "1234567890123456789 1234567890123456788L 0x112210F47DE98115 0104420417217572300425 9223372036854775807 " +
    "-9223372036854775808 -1 -3 -010 +5 2.5 10.0 5. .5 -2.5 1e1 1E+1 25e-1 010.0 0.1 9007199254740992.0 1e400",
);
const HEADERS = { i: WHOLES, j: WHOLES, big: LONGS, d: DECIMALS, flag: FLAGS, s: TEXTS, $t_1: TEXTS };
const FIELDS = {
  type: ["order", "5"],
  "correlation-id": ["c1", "007"],
  "reply-to": ["/queue/r", "/topic/r.s", "replies"],
  "content-type": ["text/plain"],
  "x-zone": ["eu", "5"],
  priority: ["0", "5", "9"],
  persistent: ["true", "false", "TRUE"],
  expires: ["0", "9000000000000"],
  JMSXGroupID: ["g"],
  JMSXGroupSeq: ["2"],
};
const FIELD_TEXTS = words(
  "order c1 007 5 4 0 g eu true text/plain queue://r topic://r.s /queue/r replies PERSISTENT NON_PERSISTENT DURABLE NON_DURABLE",
);
const MOVED = words("type priority persistent expires");
const FIELD_NAMES = [
  ...MOVED,
  ...words("JMSType JMSCorrelationID JMSReplyTo JMSPriority JMSExpiration JMSDeliveryMode JMSXGroupID JMSXGroupSeq"),
  ...words("JMSXUserID AMQPriority AMQDurable AMQExpiration AMQGroupID AMQUserID _AMQ_GROUP_ID _AMQ_CONTENT_TYPE"),
  ...words('"x-zone" "content-type" "correlation-id" "reply-to" x-zone jmstype'),
];
const ODDITIES = [
  ...["s = NULL", "s <> NULL", "NULL", "i = 08", "i != 5", "i IN (1, 5)", "s > 'a'", "i = 5f", "i = 0xAL", "TRUE"],
  ...["FALSE", "XPATH '/a'", "REGEX('^r', s)", "s + 'x' = 'redx'", "s + $t_1 = 'redred'", "i > 1 = TRUE", "1 = 1.0"],
  ...["AMQSize > 0", "AMQAddress IS NULL", "destination IS NULL", "JMSMessageID IS NULL", "JMSXDeliveryCount = 1"],
  ...["JMSTimestamp > 1000000000000", "AMQTimestamp > 1000000000000", "i = --5", "i = 5 -- five\n", "+s = 'red'"],
  ...["(i = 5) = TRUE", "(i = 5) IS NULL", "'5' = 5", "'a' = 'a'", "JMSActiveMQBrokerInTime > 0", "receipt IS NULL"],
];
const PREFIXES = [
  ...["", "", "convert_string_expressions:", "convert_string_expressions:", "hyphenated_props:"],
  ...["hyphenated_props:convert_string_expressions:", "convert_string_expressions:no_convert_string_expressions:"],
];

const isWhole = (text: string) => /^[+-]?\d+$/.test(text);
const fitsInt = (value: number) => value >= -(2 ** 31) && value < 2 ** 31;
const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

export function generator(seed: number, dialect: SelectorDialect) {
  let state = seed;
  const below = (limit: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = <T>(choices: readonly T[]) => choices[below(choices.length)];
  const some = (most: number, make: () => string) => Array.from({ length: 1 + below(most) }, make);
  const isClassic = dialect === "classic";

  function message(): Sent {
    const anything = Object.values(HEADERS).flat();
    const entries = Object.entries({ ...HEADERS, ...FIELDS, any: anything });
    return Object.fromEntries(entries.filter(() => below(5) > 0).map(([name, values]) => [name, pick(values)]));
  }

  function selector(): Generated {
    const prefix = isClassic ? "" : pick(PREFIXES);
    const converts = isClassic || /(^|:)convert_string_expressions:$/.test(prefix);
    const excuses: [Reason, (sent: Sent) => unknown][] = [];
    const excuse = (reason: Reason, applies: (sent: Sent) => unknown) => excuses.push([reason, applies]);
    const spaced = (...parts: string[]) => parts.join(pick([" ", " ", " ", "  ", "\t", "\n", " /* c */ "]));
    const word = (text: string) => pick([text, text, text.toLowerCase(), text[0] + text.slice(1).toLowerCase()]);
    const maybeNot = (text: string) => (below(3) ? word(text) : `${word("NOT")} ${word(text)}`);
    const name = () => pick([...Object.keys(HEADERS), "any", "any", "gone", "S"]);
    const comparator = () => pick(words("= = <> < <= > >="));
    const number = (header: string) => {
      const literal = pick(LITERALS);
      if (!converts || (/[.e]/i.test(literal) && !/x/i.test(literal))) return literal;
      const isInt = fitsInt(Number(literal.replace(/l$/i, "")));
      excuse("narrow", ({ [header]: value = "" }) =>
        isWhole(value) ? isInt && !fitsInt(Number(value)) : isClassic && /^[-+.\de]+$/i.test(value),
      );
      return literal;
    };
    const compared = (left: string, right: string, operator = comparator()) => {
      if (below(4)) return [left, operator, right].join(pick(["", " "]));
      if (operator === "=" || operator === "<>") excuse("missing", (sent) => sent[left] === undefined);
      return spaced(right, operator, left);
    };
    const pattern = (marker: string) =>
      below(2)
        ? [...pick(TEXTS)].map((each) => pick([each, each, each, "_", "%", marker + each])).join("")
        : some(4, () => pick(["%", "%", "_", "a", "b", marker])).join("");

    const atoms: (() => string)[] = [
      (header = name()) => compared(header, number(header)),
      (header = pick(["i", "big", "d"])) => compared(header, number(header)),
      () => compared(name(), quoted(pick([...TEXTS, ...WHOLES])), pick(["=", "<>"])),
      (header = name()) => spaced(header, maybeNot("BETWEEN"), number(header), word("AND"), number(header)),
      () => spaced(name(), maybeNot("IN"), `(${some(6, () => quoted(pick([...TEXTS, ...WHOLES])))})`),
      () => spaced(name(), word("IS"), maybeNot("NULL")),
      () => spaced(name(), maybeNot("LIKE"), quoted(pattern("\\"))),
      (marker = pick(["\\", "\\", "!", "%", "_", "a"])) =>
        spaced(pick(["s", "$t_1"]), maybeNot("LIKE"), quoted(pattern(marker)), word("ESCAPE"), quoted(marker)),
      () => spaced(pick(["flag", name()]), pick(["=", "<>"]), word(pick(["TRUE", "FALSE"]))),
      (right = name(), operator = comparator()) => {
        if (operator === "=" || operator === "<>") excuse("missing", (sent) => sent[right] === undefined);
        return spaced(name(), operator, right);
      },
      (header = pick(["flag", name()])) => {
        if (below(2)) {
          excuse("flag", (sent) => isClassic && /^true$/i.test(sent[header]));
          return header;
        }
        // Classic fails the SEND if the header is on the right.
        return isClassic ? `${header} = TRUE` : compared(header, "TRUE", "=");
      },
      (field = pick(FIELD_NAMES)) => {
        const text = pick(FIELD_TEXTS);
        excuse("moved", (sent) => isClassic && MOVED.includes(field) && field in sent);
        excuse("reply", () => isClassic && field === "JMSReplyTo" && text.startsWith("/"));
        return pick([
          `${field} ${pick(["=", "<>"])} ${quoted(text)}`,
          `${field} ${maybeNot("IN")} (${quoted(text)}, 'order', '5')`,
          `${field} ${maybeNot("LIKE")} ${quoted(`${text.slice(0, 5)}%`)}`,
          `${field} IS ${maybeNot("NULL")}`,
          `${field} ${comparator()} ${pick(["0", "2", "4", "5", "5.0"])}`,
        ]);
      },
      () => {
        const priority = isClassic ? "JMSPriority" : "AMQPriority";
        const operand = () => pick([priority, priority, ...words("1 2 3 010 0xA 2.5 .5 -2 (1+2) 3000000000")]);
        const steps = some(3, () => `${pick(["+", "-", "*", "/", "%"])} ${operand()}`).join(" ");
        const text = `${pick(["", "", "-"])}${operand()} ${steps}`;
        // The same sum in JavaScript tells whether it leaves the numbers on which all agree.
        excuse("overflow", ({ priority: value = "4" }) => {
          const sum = text.replaceAll(priority, `(${value})`).replaceAll("010", "8").replace("--", "- -");
          const result = new Function(`return ${sum}`)();
          return Number.isNaN(result) || Object.is(result, -0) || /3000000000.*\*.*3000000000/.test(text);
        });
        return `${text} ${comparator()} ${pick(LITERALS)}`;
      },
      (header = pick(["i", "i", "big", "d"]), operator = pick(["+", "-", "*", "/", "%"])) => {
        // Classic fails the SEND for any other arithmetic on a header.
        if (isClassic) {
          excuse("sign", (sent) => header in sent);
          return `-${header} ${comparator()} ${pick(LITERALS)}`;
        }
        excuse(
          "arithmetic",
          ({ [header]: value }) => value !== undefined && (!converts || !/^[-+]?\d*\.?\d*$/.test(value)),
        );
        excuse(
          "overflow",
          ({ [header]: value = "1" }) =>
            Math.abs(Number(value)) > 2 ** 53 - 1 || (operator === "%" && value[0] === "-"),
        );
        const sum = pick([`${header} ${operator} 2`, `7 ${operator.replace("%", "-")} ${header}`, `-${header}`]);
        return `${sum} ${comparator()} ${pick(LITERALS)}`;
      },
      () => {
        if (isClassic || below(8)) return pick(ODDITIES);
        excuse("precedence", () => true);
        return "NOT s = 'red'";
      },
    ];
    const condition = (depth: number): string => {
      if (depth === 0 || below(3) === 0) return pick(atoms)();
      if (below(3) === 0) return `${word("NOT")}${pick(["", " "])}(${condition(depth - 1)})`;
      const text = spaced(condition(depth - 1), word(pick(["AND", "OR"])), condition(depth - 1));
      return below(2) ? `(${text})` : text;
    };
    const text = condition(below(3));
    return { prefix, text, excuse: (sent) => excuses.find(([, applies]) => applies(sent))?.[0] };
  }

  return { message, selector };
}
