// Turns the name in a destination into a channel. A loose name has characters that KubeMQ forbids, such as spaces and
// colons. Those are percent-encoded, so that loose names work on both back ends, in the API and in the policy.
import { channelProblem, EMPTY_SEGMENT, percentEncoded } from "./channel.ts";

const LOOSE = /[ :;*>]/g;
const ESCAPED = /%(20|3A|3B|2A|3E)|(?<=^|\.)%(?=$|\.)/g;

/**
 * How wildcards in a name are read: as a filter, as a mistake, or as ordinary characters ("literal"). Of the two kinds
 * of mistake, "misplaced" takes `#` for an ordinary character, and "refused" rejects `#` if the profile has that
 * wildcard.
 */
export type WildcardUse = "filter" | "refused" | "misplaced" | "literal";

export function channelOf(
  name: string,
  rules: { readonly isLoose: boolean; readonly wildcards: ReadonlyMap<string, string> },
  use: WildcardUse,
): { channel: string; problem: string | undefined } {
  const isLoose = rules.isLoose && name !== "" && name === name.trim();
  const wildcardOf = (segment: string): string | undefined =>
    use === "literal" || (use === "misplaced" && segment === "#") ? undefined : rules.wildcards.get(segment);
  const plain = (segment: string): string =>
    isLoose || use === "literal" || segment === ">" ? segment.replace(LOOSE, percentEncoded) || EMPTY_SEGMENT : segment;
  const segments = name.split(/[./]/);
  const written = segments.map((each) => (wildcardOf(each) ? each.replace("#", "*") : plain(each)));
  return {
    channel: segments.map((each) => wildcardOf(each) ?? plain(each)).join("."),
    problem: channelProblem(written.join("."), use === "filter"),
  };
}

/** Undoes the percent-encoding of a loose name. The segments stay joined by dots. */
export function looseNameOf(channel: string): string {
  return channel.includes("%")
    ? channel.replace(ESCAPED, (code) => (code === EMPTY_SEGMENT ? "" : decodeURIComponent(code)))
    : channel;
}
