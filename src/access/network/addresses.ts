import { BlockList, isIP } from "node:net";
import type { Address } from "./listener.ts";

/** How many of the last addresses in X-Forwarded-For are read. */
const MAX_HOPS = 32;

/** Takes an IP address with or without a port, as logs and proxies write it. A missing port is 0. */
export function parseAddress(text: string): Address | undefined {
  const [, host = text, port = "0"] = /^\[(.*)\](?::(\d{1,5}))?$/.exec(text) ?? /^([^:]*):(\d{1,5})$/.exec(text) ?? [];
  return isIP(host) ? { host: unmapped(host), port: Number(port) } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return port === 0 ? host : host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** A listener for both IPv4 and IPv6 sees an IPv4 peer as `::ffff:1.2.3.4`. This removes the prefix. */
function unmapped(host: string): string {
  return host.replace(/^::ffff:(?=\d+\.)/i, "");
}

/**
 * What limits count a client by: its IPv4 address, or the /64 of its IPv6 address, since one host can use a whole /64.
 */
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

  /**
   * Each proxy appends the address of its own peer to X-Forwarded-For. So the list is read from the end, and the first
   * address that is not a trusted proxy is the client. Anything before that address could be forged.
   */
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
