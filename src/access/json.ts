// Files of rules, as people type them.

/** The engine's own message can quote the text, which is a secret if the setting names the wrong file. */
export function parseJson(text: string, problem: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(problem + likelySlip(text));
  }
}

const SLIPS: readonly (readonly [RegExp, string])[] = [
  [/[“”']/, 'quotes must be straight double ones (")'],
  [/`/, "remove the lines of backquotes around it"],
  [/\b(NaN|Infinity|None|True|False|undefined)\b/, "a value must be a number, true, false or text in quotes"],
  [/\/[/*]|#/, "JSON has no comments"],
  [/\\/, "a backslash must be doubled, as in \\\\."],
  [/,(?=\s*[\]}])/, "a comma comes before a closing bracket"],
  [/[}_e](?=\s*[{_])/, "a comma or colon is missing"],
];

function likelySlip(text: string): string {
  if (!text.includes("[")) return "";
  const outline = text.replace(/"((?:[^"\\\n]|\\.)*)"/g, (_, inner: string) =>
    inner.replace(/\\["\\/bfnrtu]/g, "").includes("\\") ? "\\" : "_",
  );
  for (const [pattern, slip] of SLIPS) {
    const at = outline.search(pattern);
    if (at >= 0) return `: line ${outline.slice(0, at).split("\n").length}: ${slip}`;
  }
  return outline.trimEnd().endsWith("]") ? "" : ": it does not end with ], so it may be cut short";
}

/** An error names the rule by its position. */
export function parseEachRule<T>(rules: unknown, parseRule: (fields: Record<string, unknown>) => T): T[] {
  if (!Array.isArray(rules)) throw new Error("it must be a JSON array of rules, in [ and ]");
  return rules.map((rule: unknown, index) => {
    try {
      if (typeof rule !== "object" || rule === null || Array.isArray(rule)) throw new Error("it must be an object");
      return parseRule(rule as Record<string, unknown>);
    } catch (error) {
      throw new Error(`rule ${index + 1}: ${(error as Error).message}`);
    }
  });
}
