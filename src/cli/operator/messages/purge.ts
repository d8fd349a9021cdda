import process from "node:process";
import type * as shapes from "../../../admin/shapes/index.ts";
import { counted } from "../../format.ts";
import { readCommandLine } from "../../options.ts";
import { confirm, messageOf } from "../../terminal.ts";
import { AdminClient, AdminRefusal, REPORT_HELP, REPORT_OPTIONS } from "../admin-client.ts";
import { CHANNEL_HELP, type ChannelRef, channelOf, labelOf, pathOf, remarkIfUnused } from "../channel.ts";
import { reportAffected, SELECTION_HELP, SELECTION_OPTIONS, type Selection, selectionOf } from "./selection.ts";

const HELP = `Usage: stompgate purge <channel> [options]

Deletes all the messages in a queue or store, or those that the options select. Those that a consumer holds stay.
At a terminal it asks before it deletes all. Of these options, a store takes only --sequence.
${CHANNEL_HELP}

${SELECTION_HELP}  -y, --yes              Do not ask
${REPORT_HELP}`;

const OPTIONS = { ...SELECTION_OPTIONS, yes: { type: "boolean", short: "y" }, ...REPORT_OPTIONS } as const;

type Affected = shapes.Shape<typeof shapes.Affected>;

export async function purge(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP);
  if (!line) return 0;
  const { subject, values } = line;
  const channel = channelOf(subject, ["queues", "store"]);
  const selection = selectionOf(values);
  const api = new AdminClient(values);
  if (!selection && !values.yes && process.stdin.isTTY) await ask(api, channel);
  const done = (messages: string): string => `Purged ${messages} from ${labelOf(channel)}`;
  const affected = await remove(api, channel, selection);
  if (affected.count === 0) await remarkIfUnused(api, channel);
  return reportAffected(affected, values, { done, skipped: "no longer there" });
}

async function ask(api: AdminClient, channel: ChannelRef): Promise<void> {
  const { depth, delayed } = await api.get<shapes.Shape<typeof shapes.Channel>>(pathOf(channel));
  const size =
    depth === null ? "" : ` It has ${counted(depth, "message")}${delayed ? `, and ${delayed} delayed` : ""}.`;
  if (!(await confirm(`This deletes everything in ${labelOf(channel)} for good.${size} Go on?`)))
    throw new Error("nothing was purged");
}

async function remove(api: AdminClient, channel: ChannelRef, selection: Selection | undefined): Promise<Affected> {
  const path = pathOf(channel);
  if (!selection) return api.change("DELETE", `${path}/messages`);
  if (channel.pattern === "queues") return api.change("POST", `${path}/discard`, { json: selection });
  if (!selection.sequences)
    throw new Error("a store's messages cannot be purged by a filter; find them with peek, and give --sequence");
  const affected = { count: 0, held: 0, skipped: 0 };
  for (const sequence of selection.sequences) {
    try {
      affected.count += (await api.change<Affected>("DELETE", `${path}/messages/${sequence}`)).count;
    } catch (cause) {
      if (cause instanceof AdminRefusal && cause.status === 404) affected.skipped++;
      else throw new Error(`at sequence ${sequence}, after ${affected.count} purged: ${messageOf(cause)}`, { cause });
    }
  }
  return affected;
}
