import process from "node:process";
import { CommanderError } from "commander";
import type { Runtime } from "../server/runtime.ts";
import { createProgram } from "./commands.ts";
import { Interrupted } from "./signals.ts";
import { messageOf, print, remark } from "./terminal.ts";

/** Runs the command line and ends the process. A failure is one line on standard error. */
export async function main(runtime: Runtime): Promise<never> {
  // Node 22 would print that node:sqlite is experimental.
  process
    .removeAllListeners("warning")
    .on("warning", ({ name, message }) => name === "ExperimentalWarning" || remark(`${name}: ${message}`));
  try {
    await run(process.argv.slice(2), runtime);
    process.exit(0);
  } catch (error) {
    await remark(`stompgate: ${messageOf(error)}`);
    if (error instanceof Interrupted) await error.endProcess();
    process.exit(1);
  }
}

async function run(args: string[], runtime: Runtime): Promise<void> {
  // Commander does not wait for its writes, so the exit could cut its help short. We collect the text and print it.
  let output = "";
  const writeOut = (text: string): void => {
    output += text;
  };
  try {
    await createProgram(runtime, { writeOut }).parseAsync(withCommand(args), { from: "user" });
  } catch (error) {
    // This is how commander stops after --help or --version.
    if (!(error instanceof CommanderError && error.exitCode === 0)) throw error;
    await print(output);
  }
}

/** Commander's own default command would take a misspelt command for an argument of `serve`. */
function withCommand(args: string[]): string[] {
  const [first, ...rest] = args;
  if (first === "help") return withCommand([...rest, "--help"]);
  return first === undefined || first.startsWith("-") ? ["serve", ...args] : args;
}
