// Counts what the scripts did on the broker. A comparison of scripts that do little would pass, and prove nothing.
import type { Verdict } from "./judge.ts";
import type { Meant } from "./meant/rule.ts";
import { startsTimer } from "./script.ts";

const wrote = (pattern: RegExp) => (verdict: Verdict) =>
  verdict.theirs.some((seen) => seen.wrote.some((line) => pattern.test(line)));
const deliveriesOf = ({ theirs }: Verdict) => theirs.flatMap(({ deliveries }) => deliveries);

const TRAITS: Record<string, (verdict: Verdict) => boolean> = {
  deliver: (verdict) => deliveriesOf(verdict).length > 0,
  "deliver to several clients": (verdict) =>
    new Set(deliveriesOf(verdict).flatMap(({ client }) => (client.length === 1 ? client : []))).size > 1,
  redeliver: (verdict) => deliveriesOf(verdict).some(({ headers }) => headers.redelivered === "true"),
  ACK: wrote(/: ACK/),
  NACK: wrote(/: NACK/),
  COMMIT: wrote(/: COMMIT/),
  "reply or forward": ({ script, theirs }) =>
    script.steps.some((step, index) => /reply|forward/.test(step.do) && theirs[index]?.wrote.length > 0),
  "use timers": ({ script }) => script.steps.some(startsTimer),
  "leave messages to drain": ({ script, theirs }) =>
    theirs.slice(script.steps.length).some(({ wrote, deliveries }) => /SUBS/.test(`${wrote}`) && deliveries.length > 0),
  "make dead letters": (verdict) =>
    deliveriesOf(verdict).some(({ client, headers }) => client === "dead letters" || "x-first-death-reason" in headers),
  "meet a refusal": ({ script, theirs }) =>
    theirs.slice(0, script.steps.length).some(({ refused }) => Object.keys(refused).length > 0),
  "end early at an open choice": ({ hasForked }) => hasForked,
  differ: ({ differences }) => differences.length > 0,
};

export class Figures {
  scripts = 0;
  /** Seeds that differed only when played quickly, and seeds whose slow playings disagreed. */
  readonly hurried: number[] = [];
  readonly unsteady: number[] = [];
  readonly uses: Map<Meant, number>;
  #steps = 0;
  #deliveries = 0;
  #traits = new Map(Object.keys(TRAITS).map((name) => [name, 0]));
  #startedAt = Date.now();
  #seconds = 0;

  constructor(meant: Meant[]) {
    this.uses = new Map(meant.map((entry) => [entry, 0]));
  }

  add(verdict: Verdict) {
    this.scripts++;
    this.#steps += verdict.theirs.length;
    this.#deliveries += deliveriesOf(verdict).length;
    for (const [name, count] of this.#traits) this.#traits.set(name, count + Number(TRAITS[name](verdict)));
    for (const entry of verdict.excusedBy) this.uses.set(entry, (this.uses.get(entry) ?? 0) + 1);
  }

  finish() {
    this.#seconds = Math.round((Date.now() - this.#startedAt) / 1000);
  }

  toString() {
    const shares = [...this.#traits].map(([name, count]) => `${Math.round((100 * count) / this.scripts)}% ${name}`);
    const some = (seeds: number[]) => `${seeds.length}${seeds.length > 0 ? ` (${seeds.slice(0, 12).join(" ")})` : ""}`;
    return [
      `${this.scripts} scripts, ${this.#steps} steps and ${this.#deliveries} deliveries in ${this.#seconds} s`,
      `Of the scripts, ${shares.join(", ")}`,
      `Differed only when hurried: ${some(this.hurried)}. Differed in some slow replays only: ${some(this.unsteady)}`,
      ...[...this.uses].map(([{ title }, count]) => `Meant, in ${count} scripts: ${title}`),
    ].join("\n");
  }
}
