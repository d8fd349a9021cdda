import process from "node:process";
import type { Command } from "commander";
import type { Affected, Channel, Counted, Shape } from "../../../admin/shapes/index.ts";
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
async function ask(api: AdminClient, channel: ChannelRef, filter?: FilterFlags): Promise<string | undefined> {
  const found = filter
    ? await api.get<Shape<typeof Counted>>(`${pathOf(channel)}/count`, filter, LONG_PATIENCE_MS)
    : await api.get<Shape<typeof Channel>>(pathOf(channel));
  const what = "count" in found ? counted(found.count, "matching message") : "everything";
  const size = "count" in found ? "" : sizeOf(found);
  if (!(await confirm(`This deletes ${what} in ${labelOf(channel)} for good.${size} Go on?`)))
    throw new Error("nothing was purged");
  return found.through ?? undefined;
}

function sizeOf({ depth, delayed }: Shape<typeof Channel>): string {
  return depth === null ? "" : ` It has ${counted(depth, "message")}${delayed ? `, and ${delayed} delayed` : ""}.`;
}

async function remove(
  api: AdminClient,
  channel: ChannelRef,
  selection: Selection | undefined,
  through: string | undefined,
): Promise<Shape<typeof Affected>> {
  const path = pathOf(channel);
  if (!selection) return api.change("DELETE", `${path}/messages`, { query: { through } });
  if (channel.pattern === "queues") return api.change("POST", `${path}/discard`, { json: { ...selection, through } });
  const affected = { count: 0, held: 0, skipped: 0 };
  for (const sequence of selection.sequences ?? []) {
    try {
      affected.count += (await api.change<Shape<typeof Affected>>("DELETE", `${path}/messages/${sequence}`)).count;
    } catch (cause) {
      if (cause instanceof AdminRefusal && cause.status === 404) affected.skipped++;
      else throw new Error(`at sequence ${sequence}, after ${affected.count} purged: ${messageOf(cause)}`, { cause });
    }
  }
  return affected;
}
