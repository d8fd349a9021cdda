import { parseArgs } from "node:util";
import { SETTINGS } from "../../server/settings.ts";

/** The flags of the settings, with `help` and `version`. */
export function parseFlags(args: string[]): Record<string, unknown> {
  const options: Record<string, { type: "string" | "boolean"; short?: string }> = {
    help: { type: "boolean", short: "h" },
    version: { type: "boolean", short: "v" },
  };
  for (const { flag } of SETTINGS) options[flag] = { type: "string" };
  // A switch may stand alone, or take true or false.
  const switches = SETTINGS.filter(({ fallback }) => typeof fallback === "boolean").map(({ flag }) => `--${flag}`);
  const spelledOut = args.map((arg, index) =>
    switches.includes(arg) && (args[index + 1] ?? "-").startsWith("-") ? `${arg}=true` : arg,
  );
  return parseArgs({ args: spelledOut, options }).values;
}

export function describeSettings(): string {
  return SETTINGS.map(({ flag, variable, about, fallback }) => {
    const shown = String(fallback ?? "");
    return `  ${`--${flag}`.padEnd(32)}${variable}\n      ${about}${shown && ` (default ${shown})`}\n`;
  }).join("");
}
