/** Enough for the longest name with every dot escaped. */
const MAX_PATTERN_LENGTH = 2048;

/**
 * SDKs describe a search as a substring, a wildcard or a regular expression. This takes the part of each that needs no
 * backtracking: `*` or `.*`, `\.`, `^` and `$`. It gives nothing for plain text.
 */
export function patternOf(search: string): ((name: string) => boolean) | undefined {
  if (search.length > MAX_PATTERN_LENGTH || !/^\^|\*|\\\.|\$$/.test(search)) return undefined;
  const fromStart = search.startsWith("^");
  const toEnd = search.endsWith("$");
  const pieces = search
    .slice(fromStart ? 1 : 0, toEnd ? -1 : undefined)
    .split(/(?:(?<!\\)\.?\*|\*)+/)
    .map((piece) => piece.replaceAll("\\.", "."));

  const fits = (name: string): boolean => {
    let from = 0;
    for (const [index, piece] of pieces.entries()) {
      const at = toEnd && index === pieces.length - 1 ? name.length - piece.length : name.indexOf(piece, from);
      if (at < from || !name.startsWith(piece, at) || (fromStart && index === 0 && at > 0)) return false;
      from = at + piece.length;
    }
    return true;
  };
  // A name may itself hold `^`, `$` or a backslash.
  return (name) => name.includes(search) || fits(name);
}
