// Shrinks a script while it shows a difference. A playing is mostly waiting, so each round tries all its cuts at once.
import { omit, type Script, type Step } from "./script.ts";

/** A step that is cut leaves a hole, so that the cuts of one round can be combined. */
type Cut = (steps: (Step | undefined)[]) => (Step | undefined)[];

const NEEDED_HEADERS = ["destination", "id"];

const at =
  (index: number, change: (step: Step) => Step | undefined): Cut =>
  (steps) =>
    steps.with(index, steps[index] && change(steps[index]));

function coarseCuts(steps: Step[]): Cut[] {
  const without =
    (isCut: (step: Step, index: number) => boolean): Cut =>
    (all) =>
      all.map((step, index) => (step && isCut(step, index) ? undefined : step));
  const names = new Set(steps.flatMap(({ headers }) => Object.keys(omit(headers, ...NEEDED_HEADERS))));
  return [
    ...[...new Set(steps.map((step) => step.client))].map((client) => without((step) => step.client === client)),
    ...[...new Set(steps.map((step) => step.do))].map((action) => without((step) => step.do === action)),
    ...[...names].map(
      (name): Cut =>
        (all) =>
          all.map((step) => step && { ...step, headers: omit(step.headers, name) }),
    ),
  ];
}

function stepCuts(steps: Step[]): Cut[] {
  return steps.map((_, index) => at(index, () => undefined)).reverse();
}

function fineCuts(steps: Step[]): Cut[] {
  return steps.flatMap(({ headers, body = "", nth }, index) => [
    ...Object.keys(omit(headers, ...NEEDED_HEADERS)).map((name) =>
      at(index, (step) => ({ ...step, headers: omit(step.headers, name) })),
    ),
    ...body
      .split(" ")
      .slice(1)
      .map(() => at(index, (step) => ({ ...step, body: step.body?.replace(/ \S+$/, "") }))),
    ...(nth ? [at(index, (step) => ({ ...step, nth: 0 }))] : []),
  ]);
}

/** Returns the smallest script found by `deadline`, which is a time as `Date.now` gives it. */
export async function shrink(script: Script, differs: (script: Script) => Promise<boolean>, deadline: number) {
  let { steps } = script;
  const cutBy = (cuts: Cut[]) =>
    cuts.reduce<ReturnType<Cut>>((rest, cut) => cut(rest), steps).filter(Boolean) as Step[];
  const survives = (cuts: Cut[]) => differs({ ...script, steps: cutBy(cuts) });

  /** Returns true if the script shrank. */
  async function round(cutsOf: (steps: Step[]) => Cut[]) {
    if (Date.now() > deadline) return false;
    const cuts = cutsOf(steps);
    const results = await Promise.all(cuts.map((cut) => survives([cut])));
    const harmless = cuts.filter((_, index) => results[index]);
    if (harmless.length === 0) return false;
    // Cuts that are harmless alone may not be together, as when either of two messages would do.
    const taken = [harmless[0]];
    async function take(some: Cut[]) {
      if (some.length === 0 || Date.now() > deadline) return;
      if (await survives([...taken, ...some])) return void taken.push(...some);
      if (some.length === 1) return;
      await take(some.slice(0, some.length >> 1));
      await take(some.slice(some.length >> 1));
    }
    await take(harmless.slice(1));
    steps = cutBy(taken);
    return true;
  }

  await round(coarseCuts);
  do await round(stepCuts);
  while (await round(fineCuts));
  return { ...script, steps: renamed(steps) };
}

/** Names clients and messages in their order of appearance, so that scripts of one shape become one script. */
function renamed(steps: Step[]): Step[] {
  const clients = [...new Set(steps.flatMap(({ client }) => client ?? []))];
  const ids = [...new Set(steps.flatMap(({ headers }) => headers?.id ?? []))];
  let messages = 0;
  return steps.map(({ client, headers = {}, body, nth, ...rest }) => {
    const named = { ...headers, ...(headers.id && { id: `s${ids.indexOf(headers.id)}` }) };
    return {
      ...rest,
      ...(client && { client: String.fromCharCode(97 + clients.indexOf(client)) }),
      ...(Object.keys(named).length > 0 && { headers: named }),
      ...(body && { body: body.replace(/\S+/g, () => `m${++messages}`) }),
      ...(nth && { nth }),
    };
  });
}
