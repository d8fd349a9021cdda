import { isUtf8 } from "node:buffer";
import process from "node:process";
import { buffer } from "node:stream/consumers";
import { type Command, Option } from "commander";
import type { Matches, Messages, Shape } from "../../../admin/shapes/index.ts";
import { limited } from "../../chunks.ts";
import { counted } from "../../format.ts";
import { positiveInteger, repeated } from "../../options.ts";
import { bodyLine, jsonLine, print, remark, showProgress } from "../../terminal.ts";
import { AdminClient, type AdminQuery, addReportFlags, PAGE_ROWS, type ReportFlags } from "../admin-client.ts";
import {
  CHANNEL_HELP,
  type ChannelRef,
  channelOf,
  labelOf,
  manyChannelsOf,
  pathOf,
  remarkIfUnused,
} from "../channel.ts";
import { addFilterFlags, FILTER_NAMES, type FilterFlags, filterOf } from "./selection.ts";
import { describeMessage, messageTable, PREVIEW_BYTES, type ShownMessage } from "./text.ts";

interface PeekFlags extends FilterFlags, ReportFlags {
  readonly limit: number;
  readonly newest?: true;
  readonly sequence?: readonly number[];
  readonly raw?: true;
}

export function definePeek(command: Command): void {
  const sequence = new Option("--sequence <n>", "Show this one message whole").argParser(repeated(positiveInteger));
  addFilterFlags(command)
    .description(
      "Lists the messages in a queue or store, oldest first, without taking them. A filter looks through them " +
        `all. '/queue/>' is every queue, '/queue/orders/>' some with their dead letters, and '>' the store too.\n${CHANNEL_HELP}`,
    )
    .option("--limit <n>", "The most to list", positiveInteger, 20)
    .option("--newest", "Begin with the newest")
    .addOption(sequence.conflicts([...FILTER_NAMES, "limit", "newest"]))
    .addOption(new Option("--raw", "With --sequence, write only its body, byte for byte").conflicts("json"))
    .action(peek);
  addReportFlags(command);
}

async function peek(name: string, flags: PeekFlags): Promise<void> {
  const many = manyChannelsOf(name);
  if (many && (flags.sequence || flags.newest || flags.raw))
    throw new Error("--sequence, --raw and --newest need one channel");
  if (many) return search(new AdminClient(flags), many, flags);
  const channel = channelOf(name, ["queues", "store"]);
  const [sequence, another] = flags.sequence ?? [];
  if (another !== undefined) throw new Error("peek takes one --sequence");
  if (flags.raw && sequence === undefined) throw new Error("--raw needs --sequence");
  const api = new AdminClient(flags);
  if (sequence === undefined) await list(api, channel, flags);
  else await show(api, `${pathOf(channel)}/messages/${sequence}`, flags);
}

async function list(api: AdminClient, channel: ChannelRef, flags: PeekFlags): Promise<void> {
  const filter = filterOf(flags);
  const { limit } = flags;
  const query = { ...filter, max_body_bytes: flags.json ? undefined : PREVIEW_BYTES };
  const found = await find(api, channel, query, limit, flags.newest === true);
  if (flags.json) await print(jsonLine(found));
  else if (found.messages.length > 0) await print(messageTable(found.messages, flags.search));
  else
    await remark(filter ? `No match among ${counted(found.scanned, "message")}` : `No messages in ${labelOf(channel)}`);
  if (found.messages.length === 0) await remarkIfUnused(api, channel);
  // Older messages can enter a state after this listing, so the server refuses --through together with --state.
  if (found.through && found.messages.length > 0 && !flags.json && !flags.state && process.stderr.isTTY)
    await remark(`To keep an action from later messages, give it --through ${found.through}`);
  await remarkOnRest(found, limit);
}

async function remarkOnRest(found: Pick<PeekResult, "more" | "out_of_reach">, limit: number): Promise<void> {
  if (found.more) await remark(`Stopped at ${limit}, before the end; raise --limit to go on`);
  if (found.out_of_reach > 0) await remark(`The back end does not show ${counted(found.out_of_reach, "more message")}`);
}

async function search(api: AdminClient, channels: AdminQuery, flags: PeekFlags): Promise<void> {
  const query = { ...channels, ...filterOf(flags), max_body_bytes: flags.json ? undefined : PREVIEW_BYTES };
  const found = { messages: [] as Shape<typeof Matches>["matches"], more: true, scanned: 0, out_of_reach: 0 };
  let note: string | undefined;
  try {
    for (let cursor: string | undefined; found.more && found.messages.length < flags.limit; ) {
      const limit = Math.min(flags.limit - found.messages.length, PAGE_ROWS);
      const page = await api.get<Shape<typeof Matches>>("/search", { ...query, cursor, limit });
      found.messages.push(...page.matches);
      found.scanned += page.scanned;
      found.out_of_reach += page.out_of_reach;
      [found.more, cursor, note] = [page.next !== null, page.next ?? undefined, page.note];
      showProgress(`Looked at ${found.scanned}, found ${found.messages.length}`);
    }
  } finally {
    showProgress("");
  }
  if (flags.json) await print(jsonLine(found));
  else if (found.messages.length > 0) await print(messageTable(found.messages, flags.search));
  else await remark(`No match among ${counted(found.scanned, "message")}`);
  if (note) await remark(note);
  await remarkOnRest(found, flags.limit);
}

interface PeekResult {
  messages: ShownMessage[];
  /** The limit was reached before the channel's end. */
  more: boolean;
  scanned: number;
  out_of_reach: number;
  through: string | null;
}

/** The server scans a slice for each call, so a page may be empty and yet not be the last. */
async function find(
  api: AdminClient,
  channel: ChannelRef,
  query: AdminQuery,
  limit: number,
  isBackwards: boolean,
): Promise<PeekResult> {
  const found: PeekResult = { messages: [], more: true, scanned: 0, out_of_reach: 0, through: null };
  let position: AdminQuery = isBackwards ? { before: Number.MAX_SAFE_INTEGER } : {};
  try {
    while (found.more && found.messages.length < limit) {
      const paging = { ...position, limit: Math.min(limit - found.messages.length, PAGE_ROWS) };
      const page = await api.get<Shape<typeof Messages>>(`${pathOf(channel)}/messages`, { ...query, ...paging });
      const next = isBackwards ? page.previous_before : page.next_after;
      found.messages.push(...(isBackwards ? page.messages.toReversed() : page.messages));
      found.more = next !== null;
      found.scanned += page.scanned;
      found.out_of_reach = page.out_of_reach;
      found.through ??= page.through;
      position = { [isBackwards ? "before" : "after"]: next ?? undefined };
      showProgress(`Looked at ${found.scanned}, found ${found.messages.length}`);
    }
    return found;
  } finally {
    showProgress("");
  }
}

async function show(api: AdminClient, path: string, flags: PeekFlags): Promise<void> {
  let message = await api.get<ShownMessage>(path);
  if (message.truncated || flags.raw) {
    // Since the first call, the sequence may have passed to another message. The timestamp lets the server notice.
    const { chunks } = await api.download(`${path}/body`, { query: { timestamp: message.timestamp } });
    const body = await buffer(limited(chunks));
    if (flags.raw) return print(process.stdout.isTTY ? bodyLine(body) : body);
    const encoding = isUtf8(body) ? "utf8" : "base64";
    message = { ...message, body: body.toString(encoding), encoding, truncated: false };
  }
  await print(flags.json ? jsonLine(message) : describeMessage(message));
}
