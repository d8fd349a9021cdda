import { resolve } from "node:path";
import process from "node:process";
import { systemClock } from "../../broker/clock.ts";
import { withTimeout } from "../../broker/primitives/timers.ts";
import { launch, type Server } from "../../server/launch.ts";
import type { Runtime } from "../../server/runtime.ts";
import { readSettings, type Settings } from "../../server/settings.ts";
import { VERSION } from "../../server/version.ts";
import { stopSignal } from "../signals.ts";
import { print, remark } from "../terminal.ts";
import { describeSettings, parseFlags } from "./flags.ts";
import { unknownVariables } from "./unknown-variables.ts";

const usage = (
  commands: string,
): string => `Stompgate ${VERSION}: a STOMP server for KubeMQ's queues, events, event store, commands and queries

Usage: stompgate [command] [options]
Each command has --help.

${commands}
Options of serve and check, each also an environment variable:
${describeSettings()}
  --help, --version
`;

/** Stopping waits for the back end, which bounds its own waits; this is for a disk that never answers. */
const LONGEST_STOP_MS = 60_000;

/** As the default command, its help lists the others. */
export function serveCommand(commands: string): (args: string[], runtime: Runtime) => Promise<number> {
  return (args, runtime) => serve(args, runtime, commands);
}

async function serve(args: string[], runtime: Runtime, commands: string): Promise<number> {
  const flags = parseFlags(args);
  if (flags.help || flags.version) {
    await print(flags.help ? usage(commands) : `stompgate ${VERSION}\n`);
    return 0;
  }
  const warnings = unknownVariables(process.env);
  const settings = readSettings(process.env, flags);
  const stopped = stopSignal();
  const starting = launch(settings, { runtime });
  if (process.platform !== "win32") process.on("SIGHUP", () => void starting.then(reload, () => {}));
  const server = await starting.catch((error: unknown) => {
    // There is no log to put them in, and one of them may be the cause.
    for (const warning of warnings) remark(`warning: ${warning}`);
    throw error;
  });
  const { log } = server.monitor;
  for (const warning of warnings) log.warn(warning);
  log.info("Stompgate is ready", { version: VERSION, runtime: runtime.name, ...server.urls, ...backEndOf(settings) });

  const lost = await Promise.race([stopped.then(() => undefined), server.lost]);
  log.info("Stopping");
  const tooLate = (): Error => new Error(`gave up stopping after ${LONGEST_STOP_MS / 1000} s`);
  await withTimeout(systemClock, LONGEST_STOP_MS + settings.kubemqGraceSeconds * 1000, server.close(), tooLate);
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
