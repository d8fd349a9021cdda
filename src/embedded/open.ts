import type { HostBroker } from "../broker/broker.ts";
import { DELAYED_EVENTS, holdsDelayedEvents } from "../broker/channel.ts";
import type { LogWriter } from "../broker/log.ts";
import { EmbeddedBroker, type EmbeddedOptions, type EmbeddedSettings } from "./embedded-broker.ts";
import { SteadyClock } from "./steady-clock.ts";
import { Database } from "./storage/database.ts";
import { explainFailure, IN_MEMORY, otherDatabasesIn } from "./storage/file/data-folder.ts";
import type { SavedDeclaration, Storage } from "./storage/storage.ts";
import { StorageThread } from "./storage/thread.ts";

const HOUR_MS = 3_600_000;

export async function openEmbeddedBroker(settings: EmbeddedSettings, options: EmbeddedOptions): Promise<HostBroker> {
  const { clock, log, storage, queueRules, router } = options;
  // A database in memory never blocks on a disk, so it needs no thread.
  const open = settings.dataDir === IN_MEMORY ? Database.open : StorageThread.open;
  const opened = storage ?? (await open(settings.dataDir, (message, fields) => log.info(message, fields)));
  const retentionMs = settings.storeRetentionHours * HOUR_MS || Number.POSITIVE_INFINITY;
  let steady: SteadyClock;
  let declarations: [string, SavedDeclaration][];
  let lastRemoval: number;
  let paused: string[];
  let delayedEvents: string[];
  try {
    steady = new SteadyClock(clock, log, retentionMs, await opened.ask("clock"));
    await opened.recover(steady.now());
    declarations = await opened.ask("declarations");
    lastRemoval = await opened.ask("lastRemoval");
    paused = await opened.ask("pausedQueues");
    const query = { pattern: "queues", search: DELAYED_EVENTS, offset: 0, limit: Number.MAX_SAFE_INTEGER } as const;
    const { channels } = await opened.ask("channels", query, []);
    delayedEvents = channels.flatMap(({ name, depth, delayed }) =>
      depth + delayed > 0 && holdsDelayedEvents(name) ? name : [],
    );
    if (!storage) await warnOfUnusedBackup(opened, settings.dataDir, log);
  } catch (cause) {
    await opened.close();
    throw new Error(`cannot use ${opened.name}: ${explainFailure(cause)}`, { cause });
  }
  const broker = new EmbeddedBroker(settings, opened, steady, lastRemoval, options);
  broker.useQueueRules(queueRules, router);
  for (const queue of paused) broker.queues.setPaused(queue, true);
  broker.declarations.restore(declarations);
  for (const queue of delayedEvents) broker.delayedEventsIn(queue).restore();
  return broker;
}

async function warnOfUnusedBackup(storage: Storage, folder: string, log: LogWriter): Promise<void> {
  const files = otherDatabasesIn(folder);
  if (files.length === 0) return;
  const { queued, delayed, stored } = await storage.ask("totals");
  if (queued || delayed || stored) return;
  log.warn("The server has no messages, and its folder has what looks like a backup, which it does not read", {
    files: files.slice(0, 10).join(", "),
    advice: "Stop the server and run: stompgate restore <file>",
  });
}
