// Plays many seeds, and boils their differences down to a few small scripts.
import { Figures } from "./figures.ts";
import { generate } from "./generate.ts";
import { type Judge, Lanes, type Verdict } from "./judge.ts";
import type { Script } from "./script.ts";
import { shrink } from "./shrink.ts";

/** Once this many scripts have confirmed a kind of difference, more of that kind are counted without a slow replay. */
const ENOUGH_CONFIRMED = 2;
const SHRUNK_AT_ONCE = 4;

export interface Finding {
  kind: string;
  /** All the seeds with this kind of difference. */
  seeds: number[];
  /** The smallest forms of a few of them, the most common first. */
  forms: { verdict: Verdict; seeds: number[] }[];
}

export interface Options {
  /** How many scripts of each kind to shrink, and for how long in all. */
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
  const { samples = 3, shrinkSeconds = 60, onProgress } = options;
  const deadline = Date.now() + shrinkSeconds * 1000;
  const lanes = new Lanes(SHRUNK_AT_ONCE);
  const findings = kinds.map(([kind, verdicts]): Finding => ({ kind, seeds: [...verdicts.keys()], forms: [] }));

  async function addForm({ kind, forms }: Finding, seed: number, large: Verdict) {
    if (Date.now() > deadline && forms.length > 0) return;
    onProgress?.(`shrinking seed ${seed}: ${kind}`);
    const verdict = (Date.now() < deadline && (await smallest(judge, large, kind, deadline))) || large;
    const same = forms.find((form) => JSON.stringify(form.verdict.script) === JSON.stringify(verdict.script));
    if (same) same.seeds.push(seed);
    else forms.push({ verdict, seeds: [seed] });
    forms.sort((one, other) => other.seeds.length - one.seeds.length);
  }

  // Every kind gets its first turn before any gets a second. Early differences have the least to shrink.
  const turns = kinds.flatMap(([kind, verdicts], index) =>
    [...verdicts]
      .sort(([, one], [, other]) => indexOf(one, kind) - indexOf(other, kind))
      .slice(0, samples)
      .map(([seed, verdict], turn) => ({ turn, run: () => addForm(findings[index], seed, verdict) })),
  );
  await Promise.all(turns.sort((one, other) => one.turn - other.turn).map(({ run }) => lanes.run(run)));
  return findings;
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
