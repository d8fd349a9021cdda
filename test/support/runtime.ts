import { fileURLToPath } from "node:url";
import type { Runtime } from "../../src/server/runtime.ts";

export const runtimeName = "Bun" in globalThis ? "bun" : "Deno" in globalThis ? "deno" : "node";

// Node 20 runs a compiled copy of the tree.
const extension = import.meta.url.endsWith(".ts") ? "ts" : "js";
const adapter = new URL(`../../runtime/${runtimeName}/`, import.meta.url);

/** The adapter of the runtime that is running the tests. */
export const runtime: Runtime = (await import(new URL(`runtime.${extension}`, adapter).href)).runtime;

/** The command line that runs `stompgate` from source on this runtime. */
export const stompgateCommand = [
  process.execPath,
  ...(runtimeName === "deno" ? ["run", "-A", "--no-config", "--node-modules-dir=manual"] : []),
  fileURLToPath(new URL(`main.${extension}`, adapter)),
];
