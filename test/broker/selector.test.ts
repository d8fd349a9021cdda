import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { ChannelTrie } from "../../src/broker/channel-trie.ts";
import { candidateFinder } from "../../src/broker/selector/candidates.ts";
import { asWritten, Selector, type SelectorDialect } from "../../src/broker/selector/selector.ts";
import { Tags } from "../../src/broker/tags.ts";

const TAGS = Tags.from({
  ...{ n: "10", f: "2.5", s: "it's", word: "abc", flag: "TRUE", empty: "", pct: "50%", é: "😀x" },
  ...{ "content-type": "text/plain", "correlation-id": "c1", type: "order", persistent: "true", "a.b": "1" },
  ...{
    id: "1234567890123456789",
    path: "a\\b_c",
    "reply-to": "/queue/r",
    JMSXGroupID: "g",
    suffixed: "5d",
    bang: "x!",
  },
});

/** A selector is unknown where neither it nor its negation matches. */
function truthOf(text: string, dialect: SelectorDialect = "classic", prefix = "") {
  const stored = (each: string) => new Selector(new Selector(prefix + each, dialect).text);
  const [yes, no] = [text, `NOT (${text})`].map((each) => stored(each).matches(TAGS));
  assert.ok(!(yes && no));
  return yes ? true : no ? false : null;
}

test("selectors compare, compute and follow three-valued logic", () => {
  // biome-ignore format: a table
  const cases = new Map([
    [true, [
      "n = 10", "n = 10.0", "n = '10'", "n > 9", "n < '9'", "n <> 11", "n != 11", "n >= 10 and n <= 1e1", "n = 0xA", "n = 10L",
      "n + f * 2 = 15", "(n + f) * 2 = 25", "n / 4 = f", "n - 3 - 2 = 5", "-n = -10", "n % 3 = 1", "n * 1 > f", "s = 'it''s'",
      "n BETWEEN 10 AND 11", "n NOT BETWEEN 1 AND 9", "word IN ('x', 'abc')", "n IN (1, 10)", "word NOT IN ('x')",
      "word LIKE 'a%'", "word LIKE '_b_'", "word LIKE '%'", "empty LIKE ''", "pct LIKE '50!%' ESCAPE '!'", "é LIKE '_x'",
      "word NOT LIKE 'A%'", "gone IS NULL", "empty IS NOT NULL", "flag", "flag = TRUE", "TRUE", "gone = 1 OR n = 10",
      "n = 1 AND n = 2 OR n = 10", `"content-type" = 'text/plain'`, "a.b = 1", "JMSCorrelationID = 'c1'", "JMSType = 'order'",
      "JMSPriority = 4", "JMSDeliveryMode = 'PERSISTENT'", "word <> 1",
      "id = 1234567890123456789", "id > 1234567890123456788", "id = 0x112210F47DE98115", "id - 1 = 1234567890123456788L",
      "id % 2 = 1", "id = 1234567890123456788.0", "id > 5", "f > 2", "n = 012", "n = 010.0", "n = 10f", "suffixed = 5.0",
      "path LIKE 'a\\b\\_c' ESCAPE '\\'", "path LIKE 'a\\\\b%' ESCAPE '\\'", "bang LIKE 'x!' ESCAPE '!'", "word = FALSE",
      "JMSReplyTo = 'queue://r'", "JMSReplyTo LIKE 'queue:%'", "JMSReplyTo = '/queue/r'", "JMSXGroupSeq = 0", "JMSPriority = '4'",
      "n /* ten */ = --10", "+word = 'abc'", "NOT n = 11", "type = 'order'", "2147483647 + 1 > 0",
    ]],
    [false, [
      "n = '10.0'", "word = 1", "word > 1", "empty = 0", "word = 'ABC'", "word LIKE 'a'", "word LIKE 'a.c'", "n IS NULL",
      "gone = 1 AND n = 11", "n = 10 AND (n = 1 OR n = 2)", "word LIKE 'ab!%' ESCAPE '!'", "NOT flag", "n BETWEEN 11 AND gone",
      "id = 1234567890123456788", "n = 010", "suffixed = 5", "word NOT BETWEEN 1 AND 2", "word", "JMSPriority LIKE '4'",
      "word LIKE '!abc' ESCAPE '!'",
    ]],
    [null, [
      "gone = 1", "gone <> 1", "gone + 1 = 2", "word + 1 = 2", "gone IN ('a')", "gone NOT IN ('a')", "gone LIKE '%'", "gone",
      "gone BETWEEN 1 AND 2", "gone = 1 AND n = 10", "gone = 1 OR n = 11", "N = 10", "constructor = 'x'",
      "JMSPriority IN ('4')", "n % 0 = 0", "gone = absent", "n <> gone", "AMQPriority = 4",
    ]],
  ]);
  for (const [truth, selectors] of cases) for (const text of selectors) assert.equal(truthOf(text), truth, text);
  assert.ok(new Selector("convert_string_expressions:hyphenated_props:content-type = 'text/plain'").matches(TAGS));
});

test("Artemis's selectors have its names, and convert a header only when asked", () => {
  const CONVERT = "convert_string_expressions:";
  // biome-ignore format: a table
  const cases: [string, boolean | null, string[]][] = [
    ["", true, [
      "n = '10'", "n <> 10", "AMQPriority + 1 = 5", "AMQDurable = 'DURABLE'", "AMQExpiration = 0", "AMQGroupID = 'g'",
      "JMSType = 'order'", "JMSCorrelationID = 'c1'", "JMSReplyTo = '/queue/r'", "_AMQ_CONTENT_TYPE = 'text/plain'",
    ]],
    ["", false, ["n = 10", "n > 1", "flag = TRUE", "flag", "AMQPriority = '4'"]],
    ["", null, ["JMSPriority = 4", "JMSDeliveryMode = 'PERSISTENT'", "JMSXGroupID = 'g'", "type = 'order'", "n * 2 = 20"]],
    [CONVERT, true, ["n = 10", "f > 2.0", "flag = TRUE", "n * 2 = 20", "1 + n = 11", "id > 1234567890123456788"]],
    [CONVERT, false, ["f > 2", "flag"]],
    [CONVERT, null, ["-n = -10"]],
    [`${CONVERT}no_${CONVERT}`, false, ["n = 10"]],
    ["hyphenated_props:", null, ["content-type = 'text/plain'"]],
  ];
  for (const [prefix, truth, selectors] of cases)
    for (const text of selectors) assert.equal(truthOf(text, "artemis", prefix), truth, prefix + text);
  for (const text of ["AMQSize > 1", "AMQAddress = 'a'", "destination = 'a'", "n + 1 = 11", "n IN (1)"])
    assert.throws(() => new Selector(text, "artemis"), { name: "SelectorError" }, text);
});

test("a selector's text keeps its dialect, which does not make it another selector", () => {
  const [classic, artemis] = [new Selector("n = 10", "classic").text, new Selector("n = 10", "artemis").text];
  assert.equal(classic, "n = 10");
  assert.equal(new Selector(artemis).text, artemis);
  assert.deepEqual([asWritten(artemis), asWritten(undefined)], [classic, ""]);
});

test("what an earlier release may have stored still parses, though a client is now refused it", () => {
  const refusals = {
    "n <> NULL": /write IS NULL or IS NOT NULL at position 6/,
    "n = 08": /octal/,
    "n = 5 -- 5\n": /a comment must be/,
    "s + word = 'x'": /cannot join texts/,
    "content-type IN ('a')": /text is expected/,
    "JMSActiveMQBrokerInTime > 0": /cannot be selected on/,
  };
  for (const [text, message] of Object.entries(refusals)) {
    assert.throws(() => new Selector(text, "classic"), { message }, text);
    assert.equal(new Selector(`n = 10 OR ${text}`).matches(TAGS), true, text);
  }
});

test("arithmetic on whole numbers does not grow without bound", () => {
  const selector = new Selector(`${"n*".repeat(2000)}n > 1`);
  assert.ok(selector.matches(Tags.from({ n: "9".repeat(100) })));
});

test("a bad selector names its fault and the position", () => {
  const faults = {
    "a = ": "a name or a value is expected at position 5",
    "a = 'x": "a quote is not closed at position 5",
    "a == 1": "a name or a value is expected at position 4",
    "a = 1 b": "an operator or the end is expected at position 7",
    "(a = 1": '")" is expected at position 7',
    "a ? 1": '"?" has no meaning at position 3',
    "1 + 1": "a condition is expected at position 1",
    "a = 1 AND 'x'": "a condition is expected at position 11",
    "a + 'x' = 1": "a number is expected at position 5",
    "a NOT 1": "BETWEEN, IN or LIKE is expected at position 7",
    "NOT JMSRedelivered": "JMSRedelivered cannot be selected on at position 5",
    "a IS 1": "NULL is expected at position 6",
    "a IN ()": "a name or a value is expected at position 7",
    "a LIKE b": "a pattern in single quotes is expected at position 8",
    "a LIKE 'x' ESCAPE 'ab'": "one character is expected at position 19",
    "REGEX('a', b)": "REGEX is not supported, nor is any other function at position 1",
    "XPATH '/a'": "XPATH is not supported, nor is any other function at position 1",
    [`a LIKE '${"x".repeat(256)}'`]: "a pattern has over 255 characters at position 8",
    [`${"(".repeat(2000)}a`]: "it nests deeper than 64 at position 66",
    [`${"NOT ".repeat(1000)}a`]: "it nests deeper than 64 at position 261",
    ["a".repeat(4097)]: "it passes the limit of 4096 characters at position 4097",
  };
  for (const [text, message] of Object.entries(faults)) assert.throws(() => new Selector(text), { message }, text);
});

test("LIKE agrees with a regular expression, across the words of its state", () => {
  const run = (...letters: string[]) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const property = fc.property(run("a", "b", "%", "_"), run("a", "b"), fc.nat(70), (pattern, text, padding) => {
    const start = "c".repeat(padding);
    const expected = new RegExp(`^${pattern.replaceAll("%", ".*").replaceAll("_", ".")}$`).test(text);
    assert.equal(new Selector(`v LIKE '${start}${pattern}'`).matches(Tags.from({ v: start + text })), expected);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  // With backtracking, this would never end.
  assert.equal(new Selector(`v LIKE '${"%a".repeat(120)}b'`).matches(Tags.from({ v: "a".repeat(4000) })), false);
});

test("a filter for any number of segments agrees with a regular expression, and is found once", () => {
  const name = (...segments: string[]) => fc.array(fc.constantFrom(...segments), { minLength: 1, maxLength: 5 });
  const property = fc.property(fc.array(name("a", "b", "*", "**")), name("a", "b"), (filters, channel) => {
    const trie = new ChannelTrie<number>();
    for (const [index, filter] of filters.entries()) trie.add(filter.join("."), index);
    const source = (filter: string[]) => filter.map((each) => ({ "*": ".", "**": ".*" })[each] ?? each).join("");
    const expected = [...filters.keys()].filter((index) =>
      new RegExp(`^${source(filters[index])}$`).test(channel.join("")),
    );
    assert.deepEqual(
      trie.match(channel.join(".")).toSorted((a, b) => a - b),
      expected,
    );
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  const trie = new ChannelTrie<number>();
  trie.add(`${"**.a.".repeat(80)}b`, 1);
  assert.deepEqual(trie.match(Array(250).fill("a").join(".")), []);
});

test("looking selectors up by a header's value leaves out none that matches", () => {
  const values = ["42", "042", "+42", "42.0", "4.2e1", " 42d", "0", "-0", "x", "", "true", "1234567890123456789"];
  const value = fc.constantFrom(...values);
  const name = fc.constantFrom("a", "b", "JMSPriority", "JMSType", "type");
  const literal = fc.oneof(
    value.map((text) => `'${text}'`),
    fc.constantFrom("42", "42.0", "0x2A", "052", "0", "1234567890123456789", "TRUE"),
  );
  const equality = fc
    .tuple(name, literal, fc.boolean())
    .map(([a, b, turned]) => (turned ? `${b} = ${a}` : `${a} = ${b}`));
  const text = fc
    .tuple(
      equality,
      equality,
      fc.constantFrom("1", "(1)", "1 AND 2", "1 OR 2", "NOT 1", "(1) = FALSE", "NOT (1 AND 2)"),
    )
    .map(([first, second, form]) => form.replace(/[12]/g, (digit) => (digit === "1" ? first : second)));
  const selector = fc
    .tuple(fc.constantFrom("", "artemis:", "artemis:convert_string_expressions:"), text)
    .map((parts) => new Selector(parts.join("")));
  const tags = fc.dictionary(fc.constantFrom("a", "b", "priority", "type"), value).map(Tags.from);
  const candidatesAmong = candidateFinder((each: Selector) => each);
  let spared = 0;
  fc.assert(
    fc.property(fc.array(selector, { minLength: 20, maxLength: 40 }), tags, (selectors, given) => {
      const candidates = candidatesAmong(selectors, given);
      spared += selectors.length - candidates.length;
      assert.equal(new Set(candidates).size, candidates.length);
      for (const each of selectors) assert.ok(!each.matches(given) || candidates.includes(each), each.text);
    }),
    { seed: 1, numRuns: 200 },
  );
  assert.ok(spared > 1000);
});
