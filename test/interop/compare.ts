// Hunts for differences between a real broker and Stompgate under that broker's profile.
import { existsSync, readFileSync } from "node:fs";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { range } from "../faults/support.ts";
import { BROKERS, type Profile } from "./generated/brokers.ts";
import { generate } from "./generated/generate.ts";
import { hunt, smallest } from "./generated/hunt.ts";
import type { Judge } from "./generated/judge.ts";
import { openJudge } from "./generated/open.ts";
import { report, transcript } from "./generated/report.ts";
import type { Script } from "./generated/script.ts";
import { startPeer, startStandIn } from "./peers/brokers.ts";

const USAGE = `bun test/interop/compare.ts <activemq|artemis|rabbitmq> [options]
  --seeds A..B      Play these seeds, and group the differences (default 1..200)
  --only REGEX      Look only at the kinds of difference that match
  --samples N       Look for this many smallest forms of each kind (default 5)
  --shrink SECONDS  Stop shrinking after this long (default 60, or 0 for one script)
  --seed N          Play one seed slowly, and show every frame
  --script JSON     The same for a script, given as JSON or as the path of a file
  --serve MINUTES   Only start the broker, print its port, and stop it after this long
  --port N          Use the broker that is listening on this loopback port, one run at a time
  --our-port N      Likewise for Stompgate, which is otherwise started from src
  --itself          Compare the broker with itself, which must show no difference
  --lanes N         Play this many scripts at once`;

const TEXT = { type: "string" } as const;
const names = ["seeds", "only", "samples", "shrink", "seed", "script", "serve", "port", "our-port", "lanes"];
const { values, positionals } = parseArgs({
  options: { ...Object.fromEntries(names.map((name) => [name, TEXT])), itself: { type: "boolean" } },
  allowPositionals: true,
});
const given = values as Record<string, string | undefined>;
const number = (name: string) => (given[name] === undefined ? undefined : Number(given[name]));
const profile = positionals[0] as Profile;

async function playOne(judge: Judge, script: Script) {
  const verdict = await judge.try(script, "slow");
  console.log(transcript(verdict));
  for (const { title } of verdict.excusedBy) console.log(`Meant: ${title}`);
  if (verdict.hasForked) console.log("The comparison ended early, at a choice between equal consumers");
  const kinds = [...new Set(verdict.differences.map(({ kind }) => kind))].filter((kind) =>
    kind.match(given.only ?? ""),
  );
  const deadline = Date.now() + (number("shrink") ?? 0) * 1000;
  for (const kind of number("shrink") ? kinds : []) {
    const small = (await smallest(judge, verdict, kind, deadline)) ?? verdict;
    console.log(`\n==== ${kind}\n${transcript(small, kind)}\n${JSON.stringify(small.script)}`);
  }
  console.log(`\n${kinds.join("\n") || "No difference"}`);
  return kinds.length;
}

async function playMany(judge: Judge) {
  const [first, last = first] = (given.seeds ?? "1..200").split("..").map(Number);
  const seeds = range(last - first + 1).map((index) => first + index);
  let saidAt = Date.now();
  const { figures, findings } = await hunt(judge, seeds, {
    only: new RegExp(given.only ?? "."),
    samples: number("samples"),
    shrinkSeconds: number("shrink"),
    onProgress(text) {
      if (Date.now() - saidAt < 15_000) return;
      saidAt = Date.now();
      console.error(text);
    },
  });
  console.log(`${report(findings)}\n\n${figures}`);
  return findings.length;
}

async function run(t: TestContext) {
  const theirs = number("port") ?? (await startPeer(t, profile)).stomp;
  if (given.serve) {
    console.log(`--port ${theirs}  (process ${process.pid})`);
    return sleep(Number(given.serve) * 60_000, 0);
  }
  const ours = given.itself ? theirs : (number("our-port") ?? (await startStandIn(t, profile)).stomp);
  const judge = await openJudge(t, profile, theirs, ours, { lanes: number("lanes") });
  if (given.seed) return playOne(judge, generate(profile, Number(given.seed)));
  if (!given.script) return playMany(judge);
  return playOne(judge, JSON.parse(existsSync(given.script) ? readFileSync(given.script, "utf8") : given.script));
}

if (!Object.hasOwn(BROKERS, profile)) {
  console.error(USAGE);
  process.exit(2);
}
const endings: (() => unknown)[] = [];
async function exit(code: number) {
  for (const ending of endings) await ending();
  process.exit(code);
}
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => exit(130));
const found = await run({ after: (ending: () => unknown) => endings.push(ending) } as unknown as TestContext).catch(
  (error) => console.error(error),
);
await exit(found === undefined ? 2 : Math.min(found, 1));
