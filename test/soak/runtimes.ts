import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import type { TestContext } from "node:test";
import { cleanUp } from "../support/server.ts";

/** SOAK_ON lists the runtimes that the server runs on; any entry but bun and deno is a Node. */
export const RUNTIMES = (process.env.SOAK_ON ?? "bun,deno,node").split(",");

export const LONG = { timeout: 3 * 3_600_000, skip: process.platform !== "linux" && "reads /proc, so needs Linux" };

const bin = (name: string) => resolve("node_modules/.bin", name);

/** A size that a variable may shorten, such as SOAK_MINUTES. */
export function sizeFrom(variable: string, full: number) {
  return Number(process.env[variable] ?? full);
}

/** The command that runs a program, by default the server, on `runtime`. */
export function commandOn(t: TestContext, runtime: string, program?: string) {
  const kind = runtime === "bun" || runtime === "deno" ? runtime : "node";
  const file = program ?? `runtime/${kind}/main`;
  if (kind === "bun") return [bin("bun"), "--expose-gc", resolve(`${file}.ts`)];
  const denoFlags = ["-A", "--no-config", "--node-modules-dir=manual", "--v8-flags=--expose-gc"];
  if (kind === "deno") return [bin("deno"), "run", ...denoFlags, resolve(`${file}.ts`)];
  // Node 20 cannot run TypeScript.
  mkdirSync(".build", { recursive: true });
  const compiled = mkdtempSync(resolve(".build/soak-"));
  cleanUp(t, () => rmSync(compiled, { recursive: true, force: true }));
  execFileSync(bin("tsc"), ["-p", "tsconfig.test.json", "--outDir", compiled]);
  return [runtime, "--expose-gc", resolve(compiled, `${file}.js`)];
}
