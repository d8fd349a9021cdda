// Runs one group of tests on its runtimes and adds up what the runners report.
//   bun scripts/test.ts <unit|slow|browser|group|interop|package|soak> [--on bun,deno,node,/path/to/node] [part of a file name...]
import { spawn, spawnSync } from "node:child_process";
import { appendFileSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import process from "node:process";
import { parseArgs, stripVTControlCharacters } from "node:util";

/** `slow` is the files named *.slow.test.ts, and `unit` is all others outside the folders that are groups. */
const RUNTIMES_BY_GROUP: Readonly<Record<string, string>> = {
  unit: "bun,deno,node",
  slow: "bun,deno,node",
  browser: "node",
  group: "bun",
  interop: "bun",
  package: "node",
  soak: "bun",
};
/** On Windows, the `deno` on PATH is a batch file, which only a shell can start. */
const DENO = process.platform === "win32" ? resolve("node_modules/deno/deno.exe") : "deno";
const COMPILED = ".build/tests";
const TIMEOUT_MS = { test: 60_000, run: 15 * 60_000, longRun: 3 * 3_600_000 };
const FAILURE_CHARS = 2500;

interface Tally {
  passed: number;
  failed: number;
  skipped: number;
}

const { values, positionals } = parseArgs({ options: { on: { type: "string" } }, allowPositionals: true });
const [group = "unit", ...filters] = positionals;
const runtimes = (values.on ?? RUNTIMES_BY_GROUP[group] ?? "").split(",");
const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .map((file) => file.replaceAll("\\", "/"))
  .filter((file) => file.endsWith(".test.ts") && groupOf(file) === group)
  .filter((file) => filters.length === 0 || filters.some((filter) => file.includes(filter)))
  .sort()
  .map((file) => `./test/${file}`);
/** The other groups start browsers, brokers and builds, and have the machine to themselves. */
const isSideBySide = group === "unit" || group === "slow";

function groupOf(file: string): string {
  if (file.endsWith(".slow.test.ts")) return "slow";
  const folder = file.split("/")[0] as string;
  return Object.hasOwn(RUNTIMES_BY_GROUP, folder) ? folder : "unit";
}

function commandFor(runtime: string): string[] {
  if (runtime === "bun") return [process.execPath, "test", "--timeout", String(TIMEOUT_MS.test), ...files];
  if (runtime === "deno") return [DENO, "test", "-A", "--no-check", ...asOne(files, `.build/${group}.test.ts`)];
  const compiled = files.map((file) => `./${COMPILED}/${file.slice(2, -3)}.js`);
  return [
    runtime,
    "--test",
    "--test-reporter=spec",
    "--test-concurrency=1",
    ...asOne(compiled, `.build/${group}.test.js`),
  ];
}

/** These runners load the whole server anew for each file, which would take longer than the quick tests themselves. */
function asOne(testFiles: string[], index: string): string[] {
  if (!isSideBySide) return testFiles;
  mkdirSync(".build", { recursive: true });
  writeFileSync(index, testFiles.map((file) => `import ".${file}";\n`).join(""));
  return [index];
}

/** Reads the closing lines of Bun's, Deno's or Node's runner. */
function tallyOf(output: string): Tally {
  const count = (pattern: RegExp): number => Number([...output.matchAll(pattern)].at(-1)?.slice(1).find(Boolean) ?? 0);
  return {
    passed: count(/^ *(\d+) pass$|^ℹ pass (\d+)$|^(?:ok|FAILED) \| (\d+) passed/gm),
    failed: count(/^ *(\d+) fail$|^ℹ fail (\d+)$|^(?:ok|FAILED) \|.*?\| (\d+) failed/gm),
    skipped: count(/^ *(\d+) skip$|^ℹ skipped (\d+)$|^(?:ok|FAILED) \|.*\| (\d+) ignored/gm),
  };
}

/** What a runner said of its failed tests. Bun says it above each one's name, and the others at their end. */
function failuresIn(output: string): string {
  const bun = output
    .split(/^\d+ tests? failed:$/m)[0]
    ?.split(/^\((?:pass|skip)\).*$/m)
    .filter((block) => /^\(fail\)/m.test(block))
    .map((block) => `${block.match(/^\(fail\).*$/gm)?.join("\n")}\n${block.replaceAll(/^ *\d+ \|.*\n/gm, "").trim()}`);
  const told = bun?.join("\n") || output.match(/^(?: ERRORS |✖ failing tests:)$.*/ms)?.[0];
  return told?.slice(0, FAILURE_CHARS) ?? output.slice(-FAILURE_CHARS);
}

async function runOn(runtime: string, commandLine: string[]): Promise<Tally> {
  const [command, ...args] = commandLine as [string, ...string[]];
  const startedAt = performance.now();
  const long = group === "soak" || group === "interop";
  const child = spawn(command, args, {
    stdio: ["ignore", "pipe", "pipe"],
    timeout: long ? TIMEOUT_MS.longRun : TIMEOUT_MS.run,
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (!isSideBySide) process.stderr.write(text);
    });
  }
  const status = await new Promise((ended) => child.on("close", ended).on("error", ended));
  output = stripVTControlCharacters(output);
  const tally = tallyOf(output);
  // A runner that crashed, or ran nothing, has failed whatever it counted.
  if (status !== 0 || tally.passed + tally.skipped === 0) tally.failed ||= 1;
  if (tally.failed > 0 && isSideBySide) console.error(`${output}\n${runtime} ended with ${status}`);
  if (tally.failed > 0 && process.env.TEST_FAILURES_FILE)
    appendFileSync(process.env.TEST_FAILURES_FILE, `-- ${group} on ${runtime}\n${failuresIn(output)}\n`);
  console.log(
    `${group} on ${runtime} took ${Math.round((performance.now() - startedAt) / 1000)} s (${describe(tally)})`,
  );
  return tally;
}

function describe({ passed, failed, skipped }: Tally): string {
  return `${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`;
}

if (files.length === 0) throw new Error(`no test file of the group ${group} matches`);
// Node 20 cannot run TypeScript.
if (runtimes.some((runtime) => runtime !== "bun" && runtime !== "deno")) {
  rmSync(COMPILED, { recursive: true, force: true });
  const { status } = spawnSync(process.execPath, ["run", "tsc", "-p", "tsconfig.test.json", "--outDir", COMPILED], {
    stdio: "inherit",
  });
  if (status !== 0) process.exit(1);
}

const total: Tally = { passed: 0, failed: 0, skipped: 0 };
const waiting = runtimes.map((runtime) => [runtime, commandFor(runtime)] as const);
const lanes = isSideBySide ? availableParallelism() + 1 : 1;
await Promise.all(
  Array.from({ length: lanes }, async () => {
    for (let next = waiting.shift(); next; next = waiting.shift()) {
      const tally = await runOn(...next);
      for (const key of ["passed", "failed", "skipped"] as const) total[key] += tally[key];
    }
  }),
);
if (process.env.TEST_TALLY_FILE)
  appendFileSync(process.env.TEST_TALLY_FILE, `${total.passed} ${total.failed} ${total.skipped}\n`);
console.log(describe(total));
process.exit(total.failed > 0 ? 1 : 0);
