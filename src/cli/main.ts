import process from "node:process";
import type { Runtime } from "../server/runtime.ts";
import { COMMANDS } from "./commands.ts";
import { Interrupted } from "./signals.ts";
import { messageOf, remark } from "./terminal.ts";

/** Runs the command line and ends the process. A failure is one line on standard error. */
export async function main(runtime: Runtime): Promise<never> {
  const args = process.argv.slice(2);
  const name = args[0] === undefined || args[0].startsWith("-") ? "serve" : (args.shift() as string);
  // Node 22 would print that node:sqlite is experimental.
  process
    .removeAllListeners("warning")
    .on("warning", ({ name, message }) => name === "ExperimentalWarning" || remark(`${name}: ${message}`));
  try {
    const load = COMMANDS.get(name === "help" && args.unshift("--help") ? "serve" : name);
    if (!load)
      throw new Error(`unknown command ${JSON.stringify(name)}; the commands are ${[...COMMANDS.keys()].join(", ")}`);
    process.exit(await (await load())(args, runtime));
  } catch (error) {
    await remark(`stompgate: ${messageOf(error)}`);
    if (error instanceof Interrupted) await error.endProcess();
    process.exit(1);
  }
}
