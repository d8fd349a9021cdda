import { resolve } from "node:path";
import process from "node:process";
import type { Command } from "commander";
import { systemClock } from "../../broker/clock.ts";
import { withTimeout } from "../../broker/primitives/timers.ts";
import type { Announce, Running } from "../../server/group.ts";
import { launch } from "../../server/launch.ts";
import type { Runtime } from "../../server/runtime.ts";
import { readSettings, type SettingFlags, type Settings } from "../../server/settings.ts";
import { VERSION } from "../../server/version.ts";
import { stopSignal } from "../signals.ts";
import { remark } from "../terminal.ts";
import { addSettingFlags } from "./flags.ts";
import { unknownVariables } from "./unknown-variables.ts";

/** The back end bounds its own waits while the server stops. This limit is for a disk that never answers. */
const LONGEST_STOP_MS = 60_000;

export function defineServe(command: Command, runtime: Runtime): void {
  addSettingFlags(command)
    .description("Runs the server. Each option is also an environment variable, and check takes the same ones.")
    // This is the default command, so its help is what `stompgate --help` shows, and must list the other commands.
    .addHelpText("before", () => `Stompgate ${VERSION}\n\n${command.parent?.helpInformation()}`)
    .action((flags: SettingFlags) => serve(flags, runtime));
}

async function serve(flags: SettingFlags, runtime: Runtime): Promise<void> {
  const warnings = unknownVariables(process.env);
  const settings = readSettings(process.env, flags);
  const stopped = stopSignal();
  const announce: Announce = (state, { monitor, listeners }) => {
    const urls = state === "ready" ? listeners.urls : { admin: listeners.urls.admin };
    for (const warning of warnings.splice(0)) monitor.log.warn(warning);
    monitor.log.info(`Stompgate is ${state}`, {
      version: VERSION,
      runtime: runtime.name,
      ...urls,
      ...backEndOf(settings),
    });
  };
  const starting = start(settings, runtime, announce);
  if (process.platform !== "win32") process.on("SIGHUP", () => void starting.then(reload, () => {}));
  const server = await starting.catch((error: unknown) => {
    // A failed start has no log for the warnings, and a misspelt variable may be why it failed.
    for (const warning of warnings) remark(`warning: ${warning}`);
    throw error;
  });
  const lost = await Promise.race([stopped.then(() => undefined), server.lost]);
  server.monitor.log.info("Stopping");
  const tooLate = (): Error => new Error(`gave up stopping after ${LONGEST_STOP_MS / 1000} s`);
  await withTimeout(systemClock, LONGEST_STOP_MS + settings.kubemqGraceSeconds * 1000, server.close(), tooLate);
  if (lost) throw lost;
}

async function start(settings: Settings, runtime: Runtime, announce: Announce): Promise<Running> {
  const options = { runtime, traces: asksForTraces(process.env) };
  if (settings.postgresUrl) return (await import("../../server/group.ts")).joinGroup(settings, options, announce);
  const server = await launch(settings, options);
  announce("ready", server);
  return server;
}

function asksForTraces(variables: NodeJS.ProcessEnv): boolean {
  const { OTEL_SDK_DISABLED: disabled = "", OTEL_TRACES_EXPORTER: exporters } = variables;
  if (disabled.trim().toLowerCase() === "true") return false;
  if (exporters) return /\botlp\b/i.test(exporters);
  return Boolean(variables.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || variables.OTEL_EXPORTER_OTLP_ENDPOINT);
}

async function reload(server: Running): Promise<void> {
  const { log } = server.monitor;
  try {
    await server.reload();
    log.info("Reloaded certificates, users and policy, and queue rules and definitions");
  } catch (error) {
    log.error(
      "Reload failed, so the old certificates, users and policy stay, and the old queue rules and definitions",
      {
        error: (error as Error).message,
      },
    );
  }
}

function backEndOf({ kubemqAddress, dataDir }: Settings): Record<string, string> {
  if (kubemqAddress) return { backend: `KubeMQ at ${kubemqAddress}` };
  return { backend: "embedded", dataDir: dataDir === ":memory:" ? dataDir : resolve(dataDir) };
}
