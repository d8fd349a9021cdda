// Plays many seeds, and boils their differences down to a few small scripts.
import { Figures } from "./figures.ts";
import { generate } from "./generate.ts";
import type { Judge, Verdict } from "./judge.ts";
import { Lanes } from "./lanes.ts";
import { omit, type Script } from "./script.ts";
import { shrink } from "./shrink.ts";

/** Once this many scripts have confirmed a kind of difference, more of that kind are counted without a slow replay. */
const ENOUGH_CONFIRMED = 2;
const SHRUNK_AT_ONCE = 4;

export interface Finding {
  kind: string;
  /** All the seeds with this kind of difference. */
  seeds: number[];
  /** The smallest forms, the most common first. The first seed was shrunk, and the others have all its features. */
  forms: { verdict: Verdict; isShrunk: boolean; seeds: number[] }[];
}

export interface Options {
  /** How many forms of each kind to look for, and for how long in all. */
  samples?: number;
  shrinkSeconds?: number;
  only?: RegExp;
  onProgress?(text: string): void;
}

export async function hunt(judge: Judge, seeds: number[], options: Options = {}) {
  const { only = /./, onProgress } = options;
  const figures = new Figures(judge.match.meant);
  const byKind = new Map<string, Map<number, Verdict>>();
  const confirmed = new Map<string, number>();
  const kindsOf = ({ differences }: Verdict) =>
    new Set(differences.map(({ kind }) => kind).filter((k) => only.test(k)));

  async function playSeed(seed: number) {
    let verdict = await judge.try(generate(judge.match.profile, seed), "quick");
    if ([...kindsOf(verdict)].some((kind) => (confirmed.get(kind) ?? 0) < ENOUGH_CONFIRMED)) {
      const slow = await judge.confirm(verdict.script);
      if (slow.isUnsteady) figures.unsteady.push(seed);
      else if (slow.differences.length === 0) figures.hurried.push(seed);
      verdict = { ...slow, excusedBy: new Set([...verdict.excusedBy, ...slow.excusedBy]) };
      for (const kind of kindsOf(verdict)) confirmed.set(kind, (confirmed.get(kind) ?? 0) + 1);
    }
    for (const kind of kindsOf(verdict)) byKind.set(kind, (byKind.get(kind) ?? new Map()).set(seed, verdict));
    figures.add(verdict);
    onProgress?.(`played ${figures.scripts} of ${seeds.length}, with ${byKind.size} kinds of difference`);
  }

  // Seeds start only as lanes come free, so that each can profit from what the earlier ones confirmed.
  const starts = new Lanes(judge.match.lanes * 2);
  await Promise.all(seeds.map((seed) => starts.run(() => playSeed(seed))));
  figures.finish();
  const commonestFirst = [...byKind].sort(([, one], [, other]) => other.size - one.size);
  return { figures, findings: await boilDown(judge, commonestFirst, options) };
}

async function boilDown(judge: Judge, kinds: [string, Map<number, Verdict>][], options: Options) {
  const { samples = 5, shrinkSeconds = 60, onProgress } = options;
  const deadline = Date.now() + shrinkSeconds * 1000;
  const lanes = new Lanes(SHRUNK_AT_ONCE);

  async function findingOf([kind, verdicts]: [string, Map<number, Verdict>]): Promise<Finding> {
    const forms: Finding["forms"] = [];
    // Early differences have the least to shrink.
    let left = [...verdicts].sort(([, one], [, other]) => indexOf(one, kind) - indexOf(other, kind));
    while (left.length > 0 && forms.length < samples) {
      const [[seed, large], ...others] = left;
      const small = await lanes.run(async () => {
        if (Date.now() >= deadline) return;
        onProgress?.(`shrinking seed ${seed}: ${kind}`);
        return smallest(judge, large, kind, deadline);
      });
      if (!small && forms.length > 0 && Date.now() >= deadline) break;
      const alike = small ? others.filter(([, other]) => hasFeaturesOf(other.script, small.script)) : [];
      forms.push({ verdict: small ?? large, isShrunk: Boolean(small), seeds: [seed, ...alike.map(([each]) => each)] });
      left = others.filter((other) => !alike.includes(other));
    }
    forms.sort((one, other) => other.seeds.length - one.seeds.length);
    return { kind, seeds: [...verdicts.keys()], forms };
  }

  // A header's difference is plain without shrinking, so it waits for what time is left.
  const isOfHeader = ([kind]: [string, unknown]) => /^(MESSAGE|CONNECTED)/.test(kind);
  const findings = await Promise.all(kinds.filter((kind) => !isOfHeader(kind)).map(findingOf));
  findings.push(...(await Promise.all(kinds.filter(isOfHeader).map(findingOf))));
  return findings.sort((one, other) => other.seeds.length - one.seeds.length);
}

/** A guess that saves shrinking: a script that does all that a smallest form does probably differs for its reason. */
function hasFeaturesOf(script: Script, form: Script) {
  const featuresOf = ({ steps }: Script) =>
    steps.flatMap((step) => [
      step.do,
      ...Object.entries(omit(step.headers, "id")).map(([name, value]) =>
        `${step.do} ${name}:${name === "client-id" ? "" : value}`.replace(/mail/g, "orders"),
      ),
    ]);
  const features = new Set(featuresOf(script));
  return featuresOf(form).every((feature) => features.has(feature));
}

function indexOf({ differences }: Verdict, kind: string) {
  return differences.find((each) => each.kind === kind)?.index ?? -1;
}

/** Returns nothing if the small script does not show the difference when it is played slowly. */
export async function smallest(judge: Judge, large: Verdict, kind: string, deadline: number) {
  const differs = async (script: Script) => indexOf(await judge.try(script, "quick"), kind) >= 0;
  const steps = large.script.steps.slice(0, indexOf(large, kind) + 1);
  const verdict = await judge.try(await shrink({ ...large.script, steps }, differs, deadline), "slow");
  return indexOf(verdict, kind) >= 0 ? verdict : undefined;
}
