/** Newest first. */
export const VERSIONS = ["1.2", "1.1", "1.0"] as const;
export type Version = (typeof VERSIONS)[number];

interface Dialect {
  /** The characters that travel as escapes. */
  readonly escaped: RegExp | undefined;
  /** The letters that may follow a backslash. */
  readonly escapeLetters: string;
  /** What a passed-on header cannot hold. 1.1 has an escape for LF, but clients in use mishandle it. */
  readonly unfitInName: RegExp;
  readonly unfitInValue: RegExp;
}

const DIALECTS: Readonly<Record<Version, Dialect>> = {
  "1.0": { escaped: undefined, escapeLetters: "", unfitInName: /^$|[\0\r\n:]/, unfitInValue: /[\0\r\n]/ },
  "1.1": { escaped: /[\\\n:]/g, escapeLetters: "\\nc", unfitInName: /^$|[\0\r\n]/, unfitInValue: /[\0\r\n]/ },
  "1.2": { escaped: /[\\\n:\r]/g, escapeLetters: "\\ncr", unfitInName: /^$|\0/, unfitInValue: /\0/ },
};

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", ":": "\\c", "\r": "\\r" };
const ESCAPED_BY_LETTER: Readonly<Record<string, string>> = { "\\": "\\", n: "\n", c: ":", r: "\r" };

/** The highest version in an `accept-version` header that we speak too. */
export function negotiateVersion(acceptVersion: string | undefined): Version | undefined {
  if (!acceptVersion?.trim()) return "1.0";
  const offered = acceptVersion.split(",").map((version) => version.trim());
  return VERSIONS.find((version) => offered.includes(version));
}

export function escapeText(text: string, version: Version): string {
  const { escaped } = DIALECTS[version];
  return escaped && text.search(escaped) >= 0
    ? text.replace(escaped, (character) => ESCAPES[character] as string)
    : text;
}

/** Gives nothing if the text holds an escape that the version does not define. */
export function unescapeText(text: string, version: Version): string | undefined {
  const { escapeLetters } = DIALECTS[version];
  if (escapeLetters === "" || !text.includes("\\")) return text;
  let plain = "";
  let from = 0;
  for (let at = text.indexOf("\\"); at >= 0; at = text.indexOf("\\", from)) {
    const letter = text[at + 1];
    if (letter === undefined || !escapeLetters.includes(letter)) return undefined;
    plain += text.slice(from, at) + ESCAPED_BY_LETTER[letter];
    from = at + 2;
  }
  return plain + text.slice(from);
}

/** Whether a header from elsewhere can be passed on to a peer of this version. */
export function canCarry(name: string, value: string, version: Version): boolean {
  const { unfitInName, unfitInValue } = DIALECTS[version];
  return !unfitInName.test(name) && !unfitInValue.test(value);
}

export function definesEscape(letter: number, version: Version): boolean {
  return DIALECTS[version].escapeLetters.includes(String.fromCharCode(letter));
}

export function headerLine(name: string, value: string, version: Version): string {
  return `${escapeText(name, version)}:${escapeText(value, version)}\n`;
}
