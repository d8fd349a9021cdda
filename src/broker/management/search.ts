// What an operator's search matches. Both back ends use it.
import { hostPrefixOf } from "../channel.ts";
import type { ChannelQuery, FoundMessage, MessageFilter } from "./channel-manager.ts";

/** A large body is decoded a piece at a time. The pieces overlap by more than the longest search. */
const PIECE_BYTES = 1024 * 1024;
const OVERLAP_BYTES = 4096;
const fromUtf8 = new TextDecoder();

export function filters({ search, state, cause, reason }: MessageFilter): boolean {
  return Boolean(search) || (state ?? cause ?? reason) !== undefined;
}

/** Finds any of these texts, in any case. */
function patternFor(...texts: readonly string[]): RegExp {
  return new RegExp(texts.map((text) => text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&")).join("|"), "iu");
}

export function nameMatcherOf({ name: exact, host, search = "", spellings }: ChannelQuery): (name: string) => boolean {
  const pattern = spellings && patternFor(...spellings);
  const isInHost = (name: string): boolean => host === undefined || hostPrefixOf(name) === host;
  return (name) => name.includes(search) && name === (exact ?? name) && isInHost(name) && pattern?.test(name) !== false;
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
    if (!pattern) return true;
    for (let at = 0; at < message.body.length; at += PIECE_BYTES)
      if (pattern.test(fromUtf8.decode(message.body.subarray(at, at + PIECE_BYTES + OVERLAP_BYTES)))) return true;
    for (const [, value] of message.tags) if (pattern.test(value)) return true;
    const lastReason = "reason" in message ? message.reason : undefined;
    return [message.metadata, message.topic, death?.origin, death?.cause, death?.reason, lastReason].some(
      (text) => text && pattern.test(text),
    );
  };
}
