import { BlockList, isIP } from "node:net";
import type { Address } from "./listener.ts";

/** The most that is read of a forwarding chain. */
const MAX_HOPS = 32;

/** Takes an IP address with or without a port, as logs and proxies write it. A missing port is 0. */
export function parseAddress(text: string): Address | undefined {
  const [, host = text, port = "0"] = /^\[(.*)\](?::(\d{1,5}))?$/.exec(text) ?? /^([^:]*):(\d{1,5})$/.exec(text) ?? [];
  return isIP(host) ? { host: unmapped(host), port: Number(port) } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return port === 0 ? host : host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** A listener on both kinds of address sees an IPv4 peer in IPv6's form. */
function unmapped(host: string): string {
  return host.replace(/^::ffff:(?=\d+\.)/i, "");
}

/** An IPv4 address, or the /64 of an IPv6 one, since a single host can use all of that. */
export function sourceOf(address: string): string {
  if (isIP(address) !== 6 || address.includes(".")) return unmapped(address);
  const [head = [], tail = []] = address.split("::").map((half) => half.split(":").filter(Boolean));
  const zeros = Array.from({ length: 8 - head.length - tail.length }, () => "0");
  return [...head, ...zeros, ...tail]
    .slice(0, 4)
    .map((group) => Number.parseInt(group, 16).toString(16))
    .join(":");
}

/** The proxies whose word about a client's address is believed. */
export class TrustedProxies {
  readonly #ranges: BlockList | undefined;

  /** Each is an IP address or a CIDR range. */
  constructor(ranges: readonly string[]) {
    this.#ranges = ranges.length > 0 ? new BlockList() : undefined;
    for (const range of ranges) {
      const [host = "", bits] = range.split("/");
      if (bits === undefined) this.#ranges?.addAddress(unmapped(host), familyOf(unmapped(host)));
      else this.#ranges?.addSubnet(host, Number(bits), familyOf(host));
    }
  }

  has(host: string): boolean {
    const bare = this.#ranges ? unmapped(host) : "";
    return isIP(bare) !== 0 && this.#ranges?.check(bare, familyOf(bare)) === true;
  }

  /** Each proxy adds its own peer at the end of X-Forwarded-For, so what stands before a stranger is that one's claim. */
  clientOf(peer: Address, forwardedFor: string | readonly string[] | undefined): Address {
    let client = peer;
    const hops = String(forwardedFor ?? "")
      .split(",")
      .slice(-MAX_HOPS);
    while (hops.length > 0 && this.has(client.host)) {
      const hop = parseAddress((hops.pop() as string).trim());
      if (!hop) break;
      client = hop;
    }
    return client;
  }
}

function familyOf(host: string): "ipv4" | "ipv6" {
  return host.includes(":") ? "ipv6" : "ipv4";
}
