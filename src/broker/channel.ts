// KubeMQ reads ":" and ";" as routing syntax, and white space would break its internal text protocol.
const FORBIDDEN_CHARACTER = /[\s\p{Cc}:;]/u;
const WILDCARD = /[*>]/;

/** In a filter, matches zero or more segments. Clients cannot write it: it stands for other brokers' `#` wildcard. */
export const ANY_SEGMENTS = "**";

/** Begins the names of the server's own channels. A leading wildcard in a subscription does not match them. */
export const OWN_PREFIX = "_stompgate.";
export const DURABLE_PREFIX = `${OWN_PREFIX}durable.`;
export const TEMPORARY_PREFIX = `${OWN_PREFIX}temporary.`;
/**
 * The queue in which delayed events wait, as do dead letters on their way to an exchange. Each virtual host has one.
 * `channelProblem` refuses the colon, so no client, rule or move can name it. Only an operator's views and actions make
 * an exception for it.
 */
export const DELAYED_EVENTS = `${OWN_PREFIX}delayed:events`;

/** Begins a gateway's temporary channels. The server behind the gateway treats them as ordinary channels. */
export const GATEWAY_TEMPORARY_PREFIX = `${TEMPORARY_PREFIX}gateway-`;

/**
 * Every channel of a virtual host begins with this and a segment for the host. The default host's have no prefix. A name
 * that is stored with a message or a declaration, such as a dead letter's origin, is local: it has no prefix either.
 */
export const HOST_PREFIX = `${OWN_PREFIX}host.`;
export const DEFAULT_HOST = "/";
/** Not a queue. Its declaration records the other names that the default host had at the last start. */
export const DEFAULT_HOST_NAMES = `${OWN_PREFIX}names:default`;

/**
 * The store channel of operators' actions. No virtual host has this prefix, so no STOMP client can name it and no
 * host's limit counts it. The colon keeps gRPC clients out too.
 */
export const AUDIT_TRAIL = `${HOST_PREFIX}%audit.server:own`;
/** The same for gateways, which write it over gRPC. */
export const GATEWAYS_AUDIT_TRAIL = `${HOST_PREFIX}%audit.gateways`;

export function isAuditTrail(channel: string): boolean {
  return channel === AUDIT_TRAIL || channel === GATEWAYS_AUDIT_TRAIL;
}

/** The virtual host that a name stands for. `aliases` are the default host's other names. */
export function hostCalled(name: string, aliases: readonly string[]): string {
  return aliases.includes(name) ? DEFAULT_HOST : name;
}

export function prefixOfHost(host: string): string {
  return host === DEFAULT_HOST ? "" : `${HOST_PREFIX}${segmentOf(host)}.`;
}

export function hostPrefixOf(channel: string): string {
  return channel.startsWith(HOST_PREFIX) ? channel.slice(0, channel.indexOf(".", HOST_PREFIX.length) + 1) : "";
}

export function hostOf(channel: string): string {
  return textOfSegment(hostPrefixOf(channel).slice(HOST_PREFIX.length, -1)) || DEFAULT_HOST;
}

/** The name by which the clients of its virtual host know a channel. */
export function localNameOf(channel: string): string {
  return channel.slice(hostPrefixOf(channel).length);
}

/** The channel that `name` stands for in the virtual host of `neighbour`. A gateway's names have their prefix already. */
export function inHostOf(neighbour: string, name: string): string {
  return hostPrefixOf(name) ? name : hostPrefixOf(neighbour) + name;
}

/** Whether the channel's local name begins with `prefix`, which is one of the server's own. */
export function hasOwnPrefix(channel: string, prefix: string): boolean {
  return channel.startsWith(OWN_PREFIX) && channel.startsWith(prefix, hostPrefixOf(channel).length);
}

export function isOwn(channel: string): boolean {
  return hasOwnPrefix(channel, OWN_PREFIX);
}

export function isTemporary(channel: string): boolean {
  return hasOwnPrefix(channel, TEMPORARY_PREFIX);
}

export function holdsDelayedEvents(queue: string): boolean {
  return hasOwnPrefix(queue, DELAYED_EVENTS);
}

/** Whether the channel is a temporary one of the embedded broker, and not of a gateway in front of it. */
export function isTemporaryHere(channel: string): boolean {
  return isTemporary(channel) && !hasOwnPrefix(channel, GATEWAY_TEMPORARY_PREFIX);
}

/** True for the embedded broker's temporary queues and durable subscriptions, which end with their declarations. */
export function existsOnlyIfDeclared(queue: string): boolean {
  return isTemporaryHere(queue) || hasOwnPrefix(queue, DURABLE_PREFIX);
}

export function hasWildcard(channel: string): boolean {
  return WILDCARD.test(channel);
}

/** Says why a dotted channel name cannot be used, or nothing if it can. */
export function channelProblem(channel: string, wildcardsAllowed: boolean): string | undefined {
  if (channel === "") return "the name is empty";
  if (FORBIDDEN_CHARACTER.test(channel)) return 'a name cannot hold white space, a control character, ":" or ";"';
  if (/\p{Cs}/u.test(channel)) return "the name has half of a surrogate pair, which is no character";
  if (channel.startsWith(".") || channel.endsWith(".") || channel.includes(".."))
    return "the name has an empty segment";
  if (!hasWildcard(channel)) return undefined;
  if (!wildcardsAllowed) return 'the wildcards "*" and ">" work only when subscribing to events';
  const wellPlaced = channel
    .split(".")
    .every(
      (segment, index, all) =>
        !hasWildcard(segment) || segment === "*" || (segment === ">" && index === all.length - 1),
    );
  return wellPlaced ? undefined : '"*" must be a whole segment, and ">" the whole last segment';
}

export const EMPTY_SEGMENT = "%";

export function percentEncoded(character: string): string {
  if (character >= "\x80") return encodeURIComponent(character);
  return `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
}

/** Encodes any text as one segment, different for each text. Stored names use this encoding, so it must not change. */
export function segmentOf(text: string): string {
  return text.replace(/[\s\p{Cc}:;*>%./]/gu, percentEncoded) || EMPTY_SEGMENT;
}

/** Undoes `segmentOf`. A client can write a segment that it did not make, which stays as it is. */
export function textOfSegment(segment: string): string {
  if (!segment.includes("%")) return segment;
  try {
    return segment === EMPTY_SEGMENT ? "" : decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/**
 * An identity as one segment of a destination, which is what a policy's placeholder stands for:
 * `ann@example.com` is `ann@example%2Ecom`. It is the same under every profile.
 */
export function encodeIdentity(identity: string): string {
  // Some profiles read "," as a list, "?" as the start of options, and a lone "#" or "+" as a wildcard.
  return segmentOf(identity).replace(/[,?]|^[#+]$/g, percentEncoded);
}
