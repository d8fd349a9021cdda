// Files of rules, as people type them: JSON that may have comments and trailing commas.
import { getNodeValue, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";

/** For the errors whose names do not say what to change. */
const ADVICE: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol: 'expected a number, true, false, text in straight double quotes (") or a // comment',
  InvalidEscapeCharacter: "a backslash must be doubled, as in \\\\.",
};

/** An error gives the line's number and never its text, which is a secret if the setting names the wrong file. */
export function parseJson(text: string, problem: string): unknown {
  const errors: ParseError[] = [];
  // The library's `parse` would make a "__proto__" field the object's prototype, and so hide it from our checks.
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return tree && getNodeValue(tree);
  const line = text.slice(0, first.offset).split(/\r\n?|\n/).length;
  const name = printParseErrorCode(first.error);
  const cause = ADVICE[name] ?? name.replace(/\B[A-Z]/g, " $&").toLowerCase();
  throw new Error(
    `${problem}: line ${line}: ${cause}${first.offset === text.length ? "; the file may be cut short" : ""}`,
  );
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
