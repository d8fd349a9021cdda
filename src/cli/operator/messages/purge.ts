import process from "node:process";
import type { Command } from "commander";
import type * as shapes from "../../../admin/shapes/index.ts";
import { counted } from "../../format.ts";
import { confirm, messageOf } from "../../terminal.ts";
import { AdminClient, AdminRefusal, addReportFlags, LONG_PATIENCE_MS, type ReportFlags } from "../admin-client.ts";
import { CHANNEL_HELP, type ChannelRef, channelOf, labelOf, pathOf, remarkIfUnused } from "../channel.ts";
import {
  addSelectionFlags,
  type FilterFlags,
  filterOf,
  reportAffected,
  type Selection,
  type SelectionFlags,
  selectionOf,
} from "./selection.ts";

type Affected = shapes.Shape<typeof shapes.Affected>;

export function definePurge(command: Command): void {
  addSelectionFlags(command)
    .description(
      "Deletes all the messages in a queue or store, or those that the options select. Those that a consumer holds " +
        `stay. At a terminal it asks first, and then spares what has come since. A store takes no filter.\n${CHANNEL_HELP}`,
    )
    .option("-y, --yes", "Do not ask")
    .action(purge);
  addReportFlags(command);
}

async function purge(name: string, flags: SelectionFlags & ReportFlags & { yes?: true }): Promise<void> {
  const channel = channelOf(name, ["queues", "store"]);
  const selection = selectionOf(flags);
  const api = new AdminClient(flags);
  if (channel.pattern === "store" && selection && (!selection.sequences || flags.through))
    throw new Error("a store's messages cannot be purged by a filter; find them with peek, and give only --sequence");
  const asks = !flags.sequence && flags.through === undefined && !flags.yes && process.stdin.isTTY;
  const through = asks ? await ask(api, channel, filterOf(flags)) : flags.through;
  const done = (messages: string): string => `Purged ${messages} from ${labelOf(channel)}`;
  const affected = await remove(api, channel, selection, through);
  if (affected.count === 0) await remarkIfUnused(api, channel);
  return reportAffected(affected, flags, { done, skipped: "no longer there" });
}

/** Returns the `through` that limits the purge to the messages that the operator was told of. */
async function ask(
  api: AdminClient,
  channel: ChannelRef,
  filter: FilterFlags | undefined,
): Promise<string | undefined> {
  const { what, through } = filter ? await countMatches(api, channel, filter) : await countAll(api, channel);
  if (!(await confirm(`This deletes ${what} Go on?`))) throw new Error("nothing was purged");
  return through ?? undefined;
}

interface PurgeScope {
  readonly what: string;
  readonly through: string | null;
}

async function countAll(api: AdminClient, channel: ChannelRef): Promise<PurgeScope> {
  const { depth, delayed, through } = await api.get<shapes.Shape<typeof shapes.Channel>>(pathOf(channel));
  const size =
    depth === null ? "" : ` It has ${counted(depth, "message")}${delayed ? `, and ${delayed} delayed` : ""}.`;
  return { what: `everything in ${labelOf(channel)} for good.${size}`, through };
}

async function countMatches(api: AdminClient, channel: ChannelRef, filter: FilterFlags): Promise<PurgeScope> {
  const path = `${pathOf(channel)}/count`;
  const { count, through } = await api.get<shapes.Shape<typeof shapes.Counted>>(path, filter, LONG_PATIENCE_MS);
  return { what: `${counted(count, "matching message")} in ${labelOf(channel)} for good.`, through };
}

async function remove(
  api: AdminClient,
  channel: ChannelRef,
  selection: Selection | undefined,
  through: string | undefined,
): Promise<Affected> {
  const path = pathOf(channel);
  if (!selection) return api.change("DELETE", `${path}/messages`, { query: { through } });
  if (channel.pattern === "queues") return api.change("POST", `${path}/discard`, { json: { ...selection, through } });
  const affected = { count: 0, held: 0, skipped: 0 };
  for (const sequence of selection.sequences ?? []) {
    try {
      affected.count += (await api.change<Affected>("DELETE", `${path}/messages/${sequence}`)).count;
    } catch (cause) {
      if (cause instanceof AdminRefusal && cause.status === 404) affected.skipped++;
      else throw new Error(`at sequence ${sequence}, after ${affected.count} purged: ${messageOf(cause)}`, { cause });
    }
  }
  return affected;
}
