// What an operator's search matches. Both back ends use it.
import { hostPrefixOf, isAuditTrail } from "../channel.ts";
import type { ChannelQuery, FoundMessage, MessageFilter } from "./channel-manager.ts";

/** A large body is decoded a piece at a time. The pieces overlap by more than the longest search. */
const PIECE_BYTES = 1024 * 1024;
const OVERLAP_BYTES = 4096;
const [CHARACTERS_BEFORE, CHARACTERS_AFTER] = [20, 160];
const fromUtf8 = new TextDecoder();

export function filters({ search, state, cause, reason }: MessageFilter): boolean {
  return Boolean(search) || (state ?? cause ?? reason) !== undefined;
}

/** Finds any of these texts, in any case. */
function patternFor(...texts: readonly string[]): RegExp {
  return new RegExp(texts.map((text) => text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&")).join("|"), "iu");
}

export function nameMatcherOf(query: ChannelQuery): (name: string) => boolean {
  const { name: exact, hosts, from = "", search = "", spellings } = query;
  const pattern = spellings && patternFor(...spellings);
  const isListed = (name: string): boolean => hosts?.includes(hostPrefixOf(name)) !== false && !isAuditTrail(name);
  return (name) =>
    name.includes(search) &&
    name === (exact ?? name) &&
    name >= from &&
    isListed(name) &&
    pattern?.test(name) !== false;
}

/** The text around the first place in a body that holds `pattern`. */
function placeIn(body: Uint8Array, pattern: RegExp): string | undefined {
  for (let at = 0; at < body.length; at += PIECE_BYTES) {
    const text = fromUtf8.decode(body.subarray(at, at + PIECE_BYTES + OVERLAP_BYTES));
    const match = pattern.exec(text);
    if (!match) continue;
    const start = match.index > 2 * CHARACTERS_BEFORE ? match.index - CHARACTERS_BEFORE : 0;
    return (at + start > 0 ? "…" : "") + text.slice(start, match.index + match[0].length + CHARACTERS_AFTER);
  }
  return undefined;
}

export function excerptOf(body: Uint8Array, search: string): string | undefined {
  return placeIn(body, patternFor(search));
}

export function matcherOf({ search, state, cause, reason }: MessageFilter): (found: FoundMessage) => boolean {
  const pattern = search ? patternFor(search) : undefined;
  return (found) => {
    const { message } = found;
    const death = "death" in message ? message.death : undefined;
    if (state !== undefined && found.state !== state) return false;
    if ((cause ?? reason) !== undefined && !death) return false;
    if (cause !== undefined && cause !== (death?.cause ?? "")) return false;
    if (reason !== undefined && reason !== (death?.reason ?? "")) return false;
    if (!pattern || placeIn(message.body, pattern)) return true;
    for (const [, value] of message.tags) if (pattern.test(value)) return true;
    const lastReason = "reason" in message ? message.reason : undefined;
    return [message.metadata, message.topic, death?.origin, death?.cause, death?.reason, lastReason].some(
      (text) => text && pattern.test(text),
    );
  };
}
