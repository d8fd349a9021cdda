import process from "node:process";
import type { Runtime } from "../runtime.ts";

type Command = (args: string[], runtime: Runtime) => Promise<number>;

/** Each loads only when it is run. */
const COMMANDS = new Map<string, () => Promise<Command>>([
  ["serve", async () => (await import("./serve.ts")).serve],
  ["send", async () => (await import("./send.ts")).send],
  ["subscribe", async () => (await import("./subscribe.ts")).subscribe],
  ["request", async () => (await import("./request.ts")).request],
  ["respond", async () => (await import("./respond.ts")).respond],
  ["backup", async () => (await import("./backup.ts")).backup],
  ["add-user", async () => (await import("./add-user.ts")).addUser],
]);

/** Runs the command line and ends the process. A failure is one line on standard error. */
export async function main(runtime: Runtime): Promise<never> {
  const args = process.argv.slice(2);
  const name = args[0] === undefined || args[0].startsWith("-") ? "serve" : (args.shift() as string);
  try {
    const load = COMMANDS.get(name === "help" && args.unshift("--help") ? "serve" : name);
    if (!load)
      throw new Error(`unknown command ${JSON.stringify(name)}; the commands are ${[...COMMANDS.keys()].join(", ")}`);
    process.exit(await (await load())(args, runtime));
  } catch (error) {
    const line = (error instanceof Error ? error.message : String(error)).trim().replace(/\s*\p{Cc}+\s*/gu, " ");
    await new Promise((resolve) => process.stderr.write(`stompgate: ${line}\n`, resolve));
    process.exit(1);
  }
}
