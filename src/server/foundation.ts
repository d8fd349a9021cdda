import { TrustedProxies } from "../access/network/addresses.ts";
import { type Access, openAccess } from "../access/open.ts";
import { EVERYTHING } from "../broker/capabilities.ts";
import { type Clock, systemClock } from "../broker/clock.ts";
import { pause } from "../broker/primitives/timers.ts";
import type { QueueRule } from "../broker/queues/rules.ts";
import type { Storage } from "../embedded/storage/storage.ts";
import { GATEWAY_CAPABILITIES } from "../kubemq/client/capabilities.ts";
import type { ApplicationLogger } from "../telemetry/logger.ts";
import { Monitor } from "../telemetry/monitor.ts";
import type { SpanExport } from "../telemetry/otlp.ts";
import { type Definitions, readDefinitions } from "./definitions/read.ts";
import { DescriptorWatch } from "./descriptor-watch.ts";
import { Listeners } from "./listeners.ts";
import { readQueuesFile } from "./queues-file.ts";
import type { Runtime } from "./runtime.ts";
import type { Settings } from "./settings.ts";
import { VERSION } from "./version.ts";

/** How long a stop waits for a collector to take the last spans. */
const LAST_SPANS_MS = 5000;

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
  readonly logger?: ApplicationLogger | undefined;
  /** Whether to export spans, as the OTEL_ variables say. */
  readonly traces?: boolean;
}

/** What the operator's files say about queues and routing. */
export interface Declared {
  readonly queueRules: readonly QueueRule[];
  readonly definitions: Definitions;
}

/** The parts of a server that need no back end. They are made first and closed last. A reload changes none of them. */
export interface Foundation extends LaunchOptions, Declared {
  readonly clock: Clock;
  readonly outsideClock: Clock;
  readonly settings: Settings;
  readonly monitor: Monitor;
  readonly access: Access;
  readonly proxies: TrustedProxies;
  readonly listeners: Listeners;
  readonly descriptors: DescriptorWatch;
  readonly spans: SpanExport | undefined;
}

export async function openFoundation(settings: Settings, options: LaunchOptions): Promise<Foundation> {
  const { clock = systemClock, outsideClock = clock, writeLog: write, logger } = options;
  const monitor = new Monitor({ level: settings.logLevel, format: settings.logFormat, write, logger, clock });
  const declared = await readDeclared(settings, monitor);
  const otlp = options.traces ? await import("../telemetry/otlp.ts") : undefined;
  return {
    ...options,
    ...declared,
    clock,
    outsideClock,
    settings,
    monitor,
    proxies: new TrustedProxies(settings.trustedProxies),
    listeners: new Listeners(settings),
    descriptors: new DescriptorWatch(outsideClock, monitor.log),
    spans: await otlp?.exportSpans(VERSION, monitor.log, outsideClock),
    access: await openAccess(settings, clock, monitor.log, declared.definitions.users),
  };
}

/** The admin port closes last, so that probes get "not ready" for as long as the server is stopping. */
export async function closeFoundation(foundation: Foundation): Promise<void> {
  const { listeners, descriptors, access, monitor, spans, outsideClock } = foundation;
  await listeners.close("admin");
  descriptors.stop();
  access.close();
  if (spans) await pause(outsideClock, LAST_SPANS_MS, spans.close());
  await monitor.flush();
}

export async function readDeclared(settings: Settings, { log }: Monitor): Promise<Declared> {
  return { queueRules: await readQueueRules(settings), definitions: await readDefinitions(settings, log) };
}

export function readQueueRules(settings: Settings): ReturnType<typeof readQueuesFile> {
  return readQueuesFile(
    settings.queuesFile,
    settings.kubemqAddress ? GATEWAY_CAPABILITIES : EVERYTHING,
    settings.defaultVhost,
  );
}
