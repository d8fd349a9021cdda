import { isIP } from "node:net";

const LOOPBACK_IPV6 = /^\[::(1|ffff:7f[\da-f]{2}:[\da-f]{1,4})\]$/;
export const FOREIGN_ORIGIN = "Pages from this origin may not connect. To let them, list it in STOMPGATE_WS_ORIGINS.\n";
/** The Origin that a page opened from a file sends. A sandboxed frame on any site sends it too. */
const OPAQUE = "null";

/** Takes a host name or an IP address, with or without brackets. */
export function isLoopback(host: string): boolean {
  const bare = withoutBrackets(host);
  if (isIP(bare) === 4) return bare.startsWith("127.");
  if (isIP(bare) === 6) return LOOPBACK_IPV6.test(parseUrl(`http://[${bare}]`)?.hostname ?? "");
  return bare.toLowerCase() === "localhost";
}

/** Decides, from a request's Origin and Host headers, whether the page behind it may open a WebSocket. */
export function originChecker(origins: readonly string[]): (origin?: string, host?: string) => boolean {
  if (origins.includes("*")) return () => true;
  const listed = new Set(origins.map((origin) => (origin === OPAQUE ? origin : siteOf(new URL(origin)))));
  return (origin, host) => {
    if (origin === undefined) return true;
    const page = parseUrl(origin);
    if (!page) return origin === OPAQUE && listed.has(origin);
    // Browsers resolve every name under .localhost to loopback by themselves.
    if (isLoopback(page.hostname) || page.hostname.endsWith(".localhost") || listed.has(siteOf(page))) return true;
    return isOwnOrigin(page, host);
  };
}

/**
 * Some libraries send the server's own address as their Origin, which is allowed. A host name over plain HTTP is not,
 * because the name's owner can point it at this server after the page has loaded (DNS rebinding).
 */
function isOwnOrigin(page: URL, host: string | undefined): boolean {
  if (host === undefined || parseUrl(`${page.protocol}//${host}`)?.host !== page.host) return false;
  return page.protocol === "https:" || isIP(withoutBrackets(page.hostname)) !== 0;
}

// URL's own `origin` is "null" for schemes such as capacitor:// and chrome-extension://.
function siteOf(url: URL): string {
  return `${url.protocol}//${url.host}`;
}

function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
