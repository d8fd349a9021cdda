import { SETTINGS } from "../../server/settings.ts";

const OURS = /^(STOMPGATE(?!_SHOVEL_|_ADMIN_(LOGIN|PASSWORD)$)|CONNECTORS_STOMP)_/i;
/** What Kubernetes sets for a Service whose name begins as ours do. */
const SERVICE_LINK = /_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?$/;
const SERVICE_ADDRESS = /^(tcp|udp|sctp):\/\//;
/** KubeMQ's STOMP connector is turned on by this variable. Here STOMP is always on, so true needs no warning. */
const CONNECTOR_SWITCH = "CONNECTORS_STOMP_ENABLE";

/** A warning for each variable that looks like a setting and is none. No value is shown, since it may be a secret. */
export function unknownVariables(environment: Readonly<Record<string, string | undefined>>): string[] {
  return Object.keys(environment)
    .filter((name) => OURS.test(name) && !isExpected(name, environment))
    .sort()
    .map((name) => {
      const advice =
        name === CONNECTOR_SWITCH
          ? "to close the STOMP port, set CONNECTORS_STOMP_PORT=off"
          : `did you mean ${nearestTo(name)}?`;
      return `${name} is not a setting, and is ignored; ${advice}`;
    });
}

function isExpected(name: string, environment: Readonly<Record<string, string | undefined>>): boolean {
  const value = environment[name];
  if (!value || SETTINGS.some(({ variable }) => variable === name)) return true;
  if (name === CONNECTOR_SWITCH) return /^(true|t|1)$/i.test(value);
  return SERVICE_LINK.test(name) || (name.endsWith("_PORT") && SERVICE_ADDRESS.test(value));
}

/** The wrong prefix is the likeliest slip, so names are compared without theirs. */
function nearestTo(name: string): string {
  const given = name.toUpperCase().replace(OURS, "");
  const scored = SETTINGS.map(({ variable }) => ({ variable, score: likeness(given, variable.replace(OURS, "")) }));
  return scored.reduce((best, each) => (each.score > best.score ? each : best)).variable;
}

/**
 * The share of letters, and of pairs of letters, that the two have in common. Unlike an edit distance, it forgives a
 * missing word.
 */
function likeness(one: string, other: string): number {
  const partsOf = (text: string): Set<string> =>
    new Set([...text, ...Array.from(`_${text}`, (letter, at) => letter + (text[at] ?? "_"))]);
  const [these, those] = [partsOf(one), partsOf(other)];
  return [...these].filter((part) => those.has(part)).length / (these.size + those.size);
}
