// From the name in a destination to a channel. What KubeMQ cannot have in a name is percent-encoded, so that loose
// names work on both back ends, in the API and in the policy.
import { channelProblem, EMPTY_SEGMENT, percentEncoded } from "../../broker/channel.ts";
import type { Behaviours } from "../profiles.ts";

const LOOSE = /[ :;*>]/g;
const ESCAPED = /%(20|3A|3B|2A|3E)|(?<=^|\.)%(?=$|\.)/g;

type NameRules = Pick<Behaviours, "looseNames" | "wildcards">;

/** Whether wildcards filter, are a mistake, or are ordinary characters. */
export type WildcardUse = "filter" | "refused" | "misplaced" | "literal";

/** "refused" differs from "misplaced" in taking `#` for a wildcard too, where it is one. */
export function channelOf(
  name: string,
  rules: NameRules,
  use: WildcardUse,
): { channel: string; problem: string | undefined } {
  const isLoose = rules.looseNames && name !== "" && name === name.trim();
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

/** The dotted name that a loose one was made from. */
export function looseNameOf(channel: string): string {
  return channel.includes("%")
    ? channel.replace(ESCAPED, (code) => (code === EMPTY_SEGMENT ? "" : decodeURIComponent(code)))
    : channel;
}
