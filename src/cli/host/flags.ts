import type { Command } from "commander";
import { SETTINGS } from "../../server/settings.ts";
import { VERSION } from "../../server/version.ts";

/**
 * Commander only collects these flags, each under its setting's key. `readSettings` checks them and adds the variables
 * and defaults, since commander would take an empty variable for a value.
 */
export function addSettingFlags(command: Command): Command {
  for (const { flag, variable, about, fallback } of SETTINGS) {
    // A switch may stand alone, or take true or false.
    const value = typeof fallback === "boolean" ? "[value]" : "<value>";
    const shown = String(fallback ?? "");
    command.option(`--${flag} ${value}`, `${variable}\n${about}${shown && ` (default: ${shown})`}`);
  }
  return command.version(`stompgate ${VERSION}`, "-v, --version", "Show the version");
}
