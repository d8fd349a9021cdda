// How much each virtual host with a limit on bytes holds. It is summed once, and then follows each commit's changes.

import { HOST_PREFIX, hostPrefixOf } from "../../broker/channel.ts";
import type { ChannelRow } from "./channel-rows.ts";
import type { StorageTransaction } from "./transaction.ts";

/** What a message counts as besides its body, so that empty ones cannot fill the disk. */
export const MESSAGE_BYTES = 100;

/** SQL for whether `name` is a channel of the host whose prefix is this parameter. */
export function inHost(parameter: string): string {
  return `name >= ${parameter} AND name < ${parameter} || char(1114111) AND (${parameter} <> '' OR name NOT GLOB '${HOST_PREFIX}*.*')`;
}

const SUM = `SELECT total(bytes + delayed_bytes + ${MESSAGE_BYTES} * (depth + delayed)) FROM channels WHERE ${inHost("?1")}`;

function bytesIn({ bytes, delayedBytes, depth, delayed }: ChannelRow): number {
  return bytes + delayedBytes + MESSAGE_BYTES * (depth + delayed);
}

/** By prefix, what the limited hosts that this transaction has touched hold now. */
export function hostBytesIn({ sqlite, channels, rules, hostBytes }: StorageTransaction): Map<string, number> {
  const totals = new Map<string, number>();
  for (const { row, original } of rules.hosts.size > 0 ? channels.changes : []) {
    if (rules.hostOf(row.name)?.maxBytes === undefined) continue;
    const host = hostPrefixOf(row.name);
    const before = hostBytes.get(host) ?? sqlite.number(SUM, host);
    hostBytes.set(host, before);
    totals.set(host, (totals.get(host) ?? before) + bytesIn(row) - bytesIn(original));
  }
  return totals;
}
