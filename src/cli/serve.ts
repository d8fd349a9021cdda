import { resolve } from "node:path";
import process from "node:process";
import { parseArgs } from "node:util";
import { readSettings, SETTINGS, type Settings } from "../config.ts";
import type { Runtime } from "../runtime.ts";
import { launch, type Server } from "../server.ts";
import { VERSION } from "../version.ts";
import { print, remark, stopSignal } from "./terminal.ts";

const USAGE = `Stompgate ${VERSION}: a STOMP server for KubeMQ's queues, events, event store, commands and queries

Usage: stompgate [command] [options]

Commands (each has --help):
  serve                         Run the server; this is the default
  send <destination> [body]     Send a message
  subscribe <destination>       Print messages as they arrive
  request <destination> [body]  Send a command or query and print the reply
  respond <destination>         Answer commands or queries
  backup <file>                 Save a running server's data
  add-user <login>              Add a login to the users file

Options of serve, each also an environment variable:
`;

/** Stopping waits for the back end, which bounds its own waits; this is for a disk that never answers. */
const LONGEST_STOP_MS = 60_000;

export async function serve(args: string[], runtime: Runtime): Promise<number> {
  const flags = parseFlags(args);
  if (flags.help || flags.version) {
    await print(flags.help ? help() : `stompgate ${VERSION}\n`);
    return 0;
  }
  const settings = readSettings(process.env, flags);
  // Node 22 would print that node:sqlite is experimental.
  process
    .removeAllListeners("warning")
    .on("warning", ({ name, message }) => name === "ExperimentalWarning" || remark(`${name}: ${message}`));
  const stopped = stopSignal();
  const starting = launch(settings, { runtime });
  if (process.platform !== "win32") process.on("SIGHUP", () => void starting.then(reload, () => {}));
  const server = await starting;
  const { log } = server.monitor;
  log.info("Stompgate is ready", { version: VERSION, runtime: runtime.name, ...server.urls, ...backEndOf(settings) });

  const lost = await Promise.race([stopped.then(() => undefined), server.lost]);
  log.info("Stopping");
  await new Promise<void>((closed, failed) => {
    setTimeout(
      () => failed(new Error(`gave up stopping after ${LONGEST_STOP_MS / 1000} s`)),
      LONGEST_STOP_MS + settings.kubemqGraceSeconds * 1000,
    );
    server.close().then(closed, failed);
  });
  if (lost) throw lost;
  return 0;
}

async function reload(server: Server): Promise<void> {
  const { log } = server.monitor;
  try {
    await server.reload();
    log.info("Reloaded certificates, users and policy, and queue rules");
  } catch (error) {
    log.error("Reload failed, so the old certificates, users and policy stay, and the old queue rules", {
      error: (error as Error).message,
    });
  }
}

function backEndOf({ kubemqAddress, dataDir }: Settings): Record<string, string> {
  if (kubemqAddress) return { backend: `KubeMQ at ${kubemqAddress}` };
  return { backend: "embedded", dataDir: dataDir === ":memory:" ? dataDir : resolve(dataDir) };
}

function parseFlags(args: string[]): Record<string, unknown> {
  const options: Record<string, { type: "string" | "boolean"; short?: string }> = {
    help: { type: "boolean", short: "h" },
    version: { type: "boolean", short: "v" },
  };
  for (const { flag } of SETTINGS) options[flag] = { type: "string" };
  // A switch may stand alone, or take true or false.
  const switches = SETTINGS.filter(({ fallback }) => typeof fallback === "boolean").map(({ flag }) => `--${flag}`);
  const spelledOut = args.map((arg, index) =>
    switches.includes(arg) && (args[index + 1] ?? "-").startsWith("-") ? `${arg}=true` : arg,
  );
  return parseArgs({ args: spelledOut, options }).values;
}

function help(): string {
  const entries = SETTINGS.map(({ flag, variable, about, fallback }) => {
    const shown = String(fallback ?? "");
    return `  ${`--${flag}`.padEnd(32)}${variable}\n      ${about}${shown && ` (default ${shown})`}\n`;
  });
  return `${USAGE}${entries.join("")}\n  --help, --version\n`;
}
