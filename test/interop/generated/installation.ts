// Turns a seed into one virtual host's definitions, and a script that sends through them. Every host has the same names,
// so a message that strayed into another host would show as a difference too.
import { randomFrom, range } from "../../faults/support.ts";
import { as, binding, exchange, inHost, permission, policy, queue, user } from "../../support/definitions.ts";
import { SHORT, type Step } from "./script.ts";

const TYPES = ["direct", "topic", "topic", "fanout", "headers"];
const KEYS = ["a", "b", "a.b", "a.b.c", "b.a", "", "q0"];
const FILTERS = [...KEYS, "*", "#", "a.*", "*.b", "a.#", "#.c", "a.#.c", "*.*", "#.#"];
const MATCHES = [
  { "x-match": "all", colour: "red" },
  { "x-match": "all", colour: "red", size: "big" },
  { "x-match": "any", colour: "blue", size: "big" },
  { colour: "blue" },
  { "x-match": "all", "x-kind": "gift" },
  { "x-match": "all-with-x", "x-kind": "gift" },
  { "x-match": "any-with-x", "x-kind": "gift", colour: "red" },
  { "x-match": "any", total: 5, type: "order" },
  {},
];
/** None may match by chance in the random name that RabbitMQ gives a subscription's queue. */
const PATTERNS = [".*", ".*", "", "^e[01]$", "^(q[01]|e0|amq\\.default)$", "^(stomp-subscription-.*|e.)$", "^.1|\\."];

/** `ttlMs` must be far shorter than a `wait`, so that a message has always expired by the next step. */
export function drawInstallation(seed: number, vhost: string, ttlMs: number) {
  const { chance, pick, below } = randomFrom(Math.imul(seed, 0x2c1b3c6d));
  const some = <T>(odds: number, value: T) => (chance(odds) ? value : undefined);
  const queues = range(2 + below(3)).map((at) => `q${at}`);
  const own = range(1 + below(4)).map((at) => `e${at}`);
  const exchanges = [...own, ...own, pick(["amq.topic", "amq.direct", "amq.fanout", "amq.match"])];
  const types = Object.fromEntries(own.map((name) => [name, pick(TYPES)]));
  const hasTtl = chance(0.15);
  const keyFor = (name: string) =>
    pick(types[name] === "topic" || name === "amq.topic" || chance(0.1) ? FILTERS : KEYS);
  const deadLettering = () =>
    pick([
      { "dead-letter-exchange": pick(exchanges) },
      { "dead-letter-exchange": pick(exchanges), "dead-letter-routing-key": pick(KEYS) },
      { "dead-letter-exchange": "", "dead-letter-routing-key": pick(queues) },
      { "dead-letter-exchange": "" },
    ]);
  // Only `q0` is limited. A limit on a queue that gets dead letters is among the meant differences.
  const limits = () => ({ "max-length": some(0.4, 1 + below(2)), "message-ttl": hasTtl ? ttlMs : undefined });
  const asArguments = (keys: object) =>
    Object.fromEntries(Object.entries(keys).map(([key, value]) => [`x-${key}`, value]));
  const login = `user-${vhost}`;
  const rights = some(0.25, { configure: pick(PATTERNS), write: pick(PATTERNS), read: pick(PATTERNS) });
  const definitions = {
    users: [user(login)],
    ...inHost(vhost, {
      permissions: [permission(login, vhost, rights), permission("guest", vhost)],
      topic_permissions:
        some(0.2, [
          { user: login, exchange: pick(exchanges), write: pick(["^a", "b$", ""]), read: pick(["^a", "#", ".*"]) },
        ]) ?? [],
      exchanges: own.map((name) =>
        exchange(
          name,
          types[name],
          { "alternate-exchange": some(0.3, pick([...exchanges, "absent"])) },
          { internal: chance(0.08) },
        ),
      ),
      queues: queues.map((name) =>
        queue(
          name,
          asArguments({
            "queue-type": some(0.1, "quorum"),
            ...some(0.5, deadLettering()),
            ...(name === "q0" && some(0.6, limits())),
          }),
        ),
      ),
      policies: [
        some(
          0.3,
          policy(pick(["^q", "1$"]), deadLettering(), {
            name: "dead",
            "apply-to": pick(["all", "queues", "classic_queues"]),
          }),
        ),
        some(
          0.2,
          policy("^q0$", { "max-length": 2, ...limits(), "max-length-bytes": 1000 }, { priority: pick([-1, 1]) }),
        ),
        some(0.2, policy(pick(["^e", "^amq"]), { "alternate-exchange": pick(exchanges) }, { "apply-to": "exchanges" })),
      ].filter(Boolean) as object[],
      parameters:
        some(0.1, [
          {
            component: "operator_policy",
            name: "most",
            value: { pattern: "^q0$", "apply-to": "queues", priority: 0, definition: { "max-length": 1 } },
          },
        ]) ?? [],
      bindings: range(3 + below(7)).map(() => {
        const source = pick(exchanges);
        const isByHeaders = types[source] === "headers" || source === "amq.match";
        return binding(
          source,
          chance(0.25) ? `>${pick(exchanges)}` : pick(queues),
          keyFor(source),
          isByHeaders ? pick(MATCHES) : {},
        );
      }),
    }),
  };

  const steps: Step[] = [];
  const connected = new Set<string>();
  const add = (client: string, step: Omit<Step, "client">, name = login) => {
    if (!connected.has(client))
      steps.push({ do: "connect", client, headers: { ...as(name, vhost), ...(hasTtl && { note: SHORT }) } });
    connected.add(client);
    steps.push({ client, ...step });
    if (hasTtl && step.do !== "subscribe" && step.do !== "ack") steps.push({ do: "wait" });
  };
  const through = (name: string, key: string) => `/exchange/${name}${key && `/${key}`}`;
  // Each queue has one consumer at most, so that nothing depends on whose turn it is.
  const reading: string[] = [];
  for (const at of range(hasTtl ? 10 : 24)) {
    const idle = queues.filter((name) => !reading.includes(name));
    const action = pick(["send", "send", "send", "send", "read", "listen", "reject", "reject", "ack"]);
    if (action === "read" && idle.length > 0) {
      const name = pick(idle);
      reading.push(name);
      add(name, {
        do: "subscribe",
        headers: { id: name, destination: `/amq/queue/${chance(0.05) ? "absent" : name}`, ack: "client-individual" },
      });
    } else if (action === "listen" && chance(0.6)) {
      const name = chance(0.05) ? "absent" : pick(exchanges);
      add(`listener${at}`, { do: "subscribe", headers: { id: "0", destination: through(name, keyFor(name)) } });
    } else if ((action === "reject" || action === "ack") && reading.length > 0) {
      add(
        pick(reading),
        action === "ack" ? { do: "ack" } : { do: "nack", nth: below(3), headers: { requeue: "false" } },
      );
    } else {
      const destination = chance(0.2)
        ? `/amq/queue/${pick(queues)}`
        : through(chance(0.03) ? "absent" : pick(exchanges), pick(KEYS));
      const headers = {
        colour: some(0.7, pick(["red", "blue"])),
        size: some(0.5, "big"),
        "x-kind": some(0.3, "gift"),
        total: some(0.2, "5"),
        type: some(0.2, "order"),
      };
      add("sender", { do: "send", headers: JSON.parse(JSON.stringify({ destination, ...headers })), body: `m${at}` });
    }
  }
  for (const name of queues.filter((each) => !reading.includes(each)))
    add("drain", { do: "subscribe", headers: { id: name, destination: `/amq/queue/${name}` } }, "guest");
  return { definitions, steps };
}
