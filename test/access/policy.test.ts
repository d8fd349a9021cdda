import assert from "node:assert/strict";
import { test } from "node:test";
import { Policy } from "../../src/access/policy/policy.ts";
import { parseRules } from "../../src/access/policy/policy-file.ts";
import { PATTERNS } from "../../src/broker/message.ts";

function policyOf(...rules: object[]) {
  const policy = new Policy();
  policy.use(parseRules(JSON.stringify(rules)));
  return policy;
}

const readEvents = (ClientID: string, Channel: string) => ({ ClientID, Channel, Events: true, Read: true });

test("a rule grants its own pattern and action, and nothing else", () => {
  const fields = { queues: "Queues", events: "Events", store: "EventsStore", commands: "Commands", queries: "Queries" };
  const all = PATTERNS.flatMap((pattern) => (["read", "write"] as const).map((action) => ({ pattern, action })));
  for (const granted of all) {
    const rule = { ClientID: "a", Channel: "c", [fields[granted.pattern]]: true, [granted.action]: true };
    const principal = policyOf(rule).principal({ identity: "a" });
    assert.deepEqual(
      all.filter(({ action, pattern }) => principal.may(action, pattern, "c")),
      [granted],
    );
    assert.deepEqual(PATTERNS.filter(principal.mayReadSome), granted.action === "read" ? [granted.pattern] : []);
  }
});

test("rules add up without mixing", () => {
  const alice = policyOf(readEvents("alice", "c"), {
    ClientID: ".*",
    Channel: "c",
    Queues: true,
    Write: true,
  }).principal({ identity: "alice" });
  assert.deepEqual(
    [alice.may("read", "events", "c"), alice.may("write", "queues", "c"), alice.may("write", "events", "c")],
    [true, true, false],
  );
});

test("an expression matches the whole name, in each of its alternatives", () => {
  const policy = policyOf(readEvents("bob|__proto__", "a|b"));
  const identities = ["bob", "__proto__", "bobby", "jimbob", "bob\n", "Bob", "constructor", ""];
  assert.deepEqual(
    identities.filter((identity) => policy.principal({ identity }).may("read", "events", "a")),
    ["bob", "__proto__"],
  );
  assert.deepEqual(
    ["a", "b", "ax", "xb"].filter((channel) => policy.principal({ identity: "bob" }).may("read", "events", channel)),
    ["a", "b"],
  );
});

test("Go's spellings mean the same here, or are refused", () => {
  const cases = [
    ["a\\-b\\_c\\.d", "a-b_c.d", "a-b_cxd"],
    ["(?i)orders", "ORDERS", "order"],
    ["^(?P<area>eu|us)\\..*$", "eu.x", "asia.x"],
    ["\\p{L}+", "größe", "p{L}1"],
    ["a\\\\.", "a\\x", "ax"],
  ];
  for (const [expression, match, other] of cases) {
    const principal = policyOf(readEvents("a", expression)).principal({ identity: "a" });
    assert.deepEqual([principal.may("read", "events", match), principal.may("read", "events", other)], [true, false]);
  }
  for (const expression of ["*", "[[:alpha:]]+", "\\Aa\\z", "a)|(b"])
    assert.throws(() => policyOf(readEvents("a", expression)), /rule 1: Channel ".*" is not a regular expression/);
});

test("a decision is made once, and the cache stays bounded and right", () => {
  const policy = policyOf(readEvents("a", "c\\d*[02468]"));
  const principal = policy.principal({ identity: "a" });
  for (let round = 0; round < 3; round++) policy.principal({ identity: "a" }).may("read", "events", "c2");
  assert.equal(policy.cachedDecisions, 2);
  for (let number = 0; number < 40_000; number++)
    if (principal.may("read", "events", `c${number}`) !== (number % 2 === 0)) assert.fail(`wrong for c${number}`);
  assert.ok(policy.cachedDecisions < 32_768);
});

test("a policy may have comments and trailing commas", () => {
  const text = `// Everyone reads the news.
    [{ "ClientID": ".*", "Channel": "news//.*", /* "Write": true, */ "Read": true, "Events": true, },]`;
  const [{ actions, channel }, ...others] = parseRules(text);
  assert.deepEqual([actions, (channel as RegExp).test("news//today"), others], [["read"], true, []]);
});

test("a broken policy is refused with its cause", () => {
  const rule = '{"ClientID": "a", "Channel": "b"';
  const cases: [string, RegExp][] = [
    [" \n", /it is empty/],
    ["[]", /no rules/],
    [`${rule}}`, /must be a JSON array/],
    ["[null]", /rule 1: it must be an object/],
    [`[${rule}}, {"Channel": "b"}]`, /rule 2: ClientID must be a regular expression/],
    [`[${rule}, "Read": "false"}]`, /Read must be true or false/],
    [`[${rule}, "Deny": true}]`, /"Deny" is not one of/],
    [`[${rule}, "__proto__": {"Read": true}}]`, /"__proto__" is not one of/],
    [`[${rule}, "Read": false, "read": true}]`, /Read is given twice/],
    [`[\n${rule}}\n${rule}}]`, /line 3: comma expected/],
    [`[\r\n# everyone\r\n${rule}}]`, /line 2: expected .* a \/\/ comment/],
    [`[${rule}}] /* everyone`, /line 1: unexpected end of comment/],
    ["[\n// nobody\n]", /no rules/],
    ['[{"ClientID": "a",\n"Channel": "b\\..*"}]', /line 2: a backslash must be doubled/],
    ["[{“ClientID”: 1}]", /line 1: .* straight double quotes/],
    [`[${rule}`, /cut short/],
    ["hunter2", /^Error: it is neither JSON nor JSON in base64(?!.*hunter2)/],
  ];
  for (const [text, cause] of cases) assert.throws(() => parseRules(text), cause);
});
