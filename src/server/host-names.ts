// Stops a start if a change of the virtual hosts' names would put stored messages out of their clients' reach.

import type { Broker } from "../broker/broker.ts";
import { DEFAULT_HOST, DEFAULT_HOST_NAMES, HOST_PREFIX, hostOf, prefixOfHost } from "../broker/channel.ts";
import type { LogWriter } from "../broker/log.ts";
import type { ChannelQuery } from "../broker/management/channel-manager.ts";
import { ORDINARY_QUEUE } from "../broker/queues/declarations.ts";
import type { Definitions } from "./definitions/read.ts";

const MOST_LOOKED_AT = 100_000;

export async function checkHostNames(
  broker: Broker,
  aliases: readonly string[],
  { hosts }: Definitions,
  log: LogWriter,
): Promise<void> {
  const hostsWithMessages = async (query: Partial<ChannelQuery>): Promise<Set<string>> => {
    const { channels } = await broker.channels.list({ ...query, order: "depth", offset: 0, limit: MOST_LOOKED_AT });
    return new Set(channels.flatMap(({ name, depth, delayed }) => (depth || delayed ? hostOf(name) : [])));
  };
  for (const host of await hostsWithMessages({ search: HOST_PREFIX })) {
    const name = JSON.stringify(host);
    if (aliases.includes(host))
      throw new Error(
        `STOMPGATE_DEFAULT_VHOST makes ${name} a name for the default host, which would hide the messages that the virtual host ${name} holds. Take the name out, or first move those with stompgate shovel`,
      );
    if (hosts.size > 0 && !hosts.has(host))
      log.warn("A virtual host that is not declared has messages, which wait until it is declared again", { host });
  }

  const before = broker.declarations.of(DEFAULT_HOST_NAMES)?.aliases ?? [];
  const parted = before.find((name) => hosts.has(name) && name !== DEFAULT_HOST);
  if (parted !== undefined && (await hostsWithMessages({ hosts: [prefixOfHost(DEFAULT_HOST)] })).size > 0)
    throw new Error(
      `${JSON.stringify(parted)} was a name for the default host, and is now a virtual host of its own, which would hide the default host's messages from its clients. Put it back in STOMPGATE_DEFAULT_VHOST. If none of them is theirs, start once with the name neither there nor in the definitions`,
    );
  if (before.join() !== aliases.join())
    await broker.declarations.declare(DEFAULT_HOST_NAMES, { ...ORDINARY_QUEUE, aliases });
}
