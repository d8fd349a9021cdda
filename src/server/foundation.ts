import { TrustedProxies } from "../access/network/addresses.ts";
import { type Access, openAccess } from "../access/open.ts";
import { type Clock, systemClock } from "../broker/clock.ts";
import type { Storage } from "../embedded/storage/storage.ts";
import { Monitor } from "../telemetry/monitor.ts";
import { type Definitions, readDefinitions } from "./definitions/read.ts";
import { DescriptorWatch } from "./descriptor-watch.ts";
import { Listeners } from "./listeners.ts";
import type { Runtime } from "./runtime.ts";
import type { Settings } from "./settings.ts";

export interface LaunchOptions {
  readonly runtime: Runtime;
  readonly clock?: Clock;
  /**
   * Times the waits for the outside world: KubeMQ, the management app's sockets, and a stop. A test that moves `clock`
   * ahead cannot hurry those, so it gives a real clock here. By default `clock`.
   */
  readonly outsideClock?: Clock;
  /** Replaces the data folder. */
  readonly storage?: Storage;
  /** Takes each log line, without its line end, in place of standard output. */
  readonly writeLog?: (line: string) => void;
}

/** The parts of a server that need no back end. They are made first and closed last. */
export interface Foundation extends LaunchOptions {
  readonly clock: Clock;
  readonly outsideClock: Clock;
  readonly settings: Settings;
  readonly monitor: Monitor;
  readonly access: Access;
  /** As they were at the start. */
  readonly definitions: Definitions;
  readonly proxies: TrustedProxies;
  readonly listeners: Listeners;
  readonly descriptors: DescriptorWatch;
}

export async function openFoundation(settings: Settings, options: LaunchOptions): Promise<Foundation> {
  const { clock = systemClock, outsideClock = clock } = options;
  const monitor = new Monitor({ level: settings.logLevel, format: settings.logFormat, write: options.writeLog, clock });
  const definitions = await readDefinitions(settings, monitor.log);
  return {
    ...options,
    definitions,
    clock,
    outsideClock,
    settings,
    monitor,
    proxies: new TrustedProxies(settings.trustedProxies),
    listeners: new Listeners(settings),
    descriptors: new DescriptorWatch(outsideClock, monitor.log),
    access: await openAccess(settings, clock, monitor.log, definitions.users),
  };
}
