// A channel's name as an operator reads and writes it. `shop:jobs` is the channel `jobs` of the virtual host `shop`, and
// `/exchange/orders/paid` is a routing key of an exchange. No client's channel holds a colon, so neither is ambiguous.

import {
  DEFAULT_HOST,
  EMPTY_SEGMENT,
  hostOf,
  localNameOf,
  percentEncoded,
  prefixOfHost,
  textOfSegment,
} from "./channel.ts";
import { exchangeNameOf, routingKeyOf, spaceOfExchange, TOPIC_EXCHANGE } from "./router.ts";

const SHOWN = /^(?:(?!_stompgate\.)([^:/]+):)?(?:\/exchange\/([^/]+)\/?)?(.*)$/s;

function escaped(name: string): string {
  return name.replace(/[%:/]|^_(?=stompgate\.)/g, percentEncoded);
}

export function shownNameOf(channel: string): string {
  const [host, exchange, key] = [hostOf(channel), exchangeNameOf(channel), routingKeyOf(channel)];
  const local =
    exchange === TOPIC_EXCHANGE
      ? localNameOf(channel)
      : `/exchange/${escaped(exchange)}${key === EMPTY_SEGMENT ? "" : `/${key}`}`;
  return host === DEFAULT_HOST ? local : `${escaped(host)}:${local}`;
}

/** Undoes `shownNameOf`, and leaves a channel's own name as it is. */
export function channelShownAs(name: string): string {
  const [, host, exchange, rest = ""] = SHOWN.exec(name) ?? [];
  const prefix = host ? prefixOfHost(textOfSegment(host)) : "";
  return exchange ? prefix + spaceOfExchange(textOfSegment(exchange)) + (rest || EMPTY_SEGMENT) : prefix + rest;
}
