// What our commands ask of commander beyond its defaults.
import { Command, type ErrorOptions, InvalidArgumentError, type ParseOptionsResult } from "commander";

/** Such as "--tokn=secret" or "-psecret". The group ends where the value begins. */
const UNKNOWN_OPTION_WITH_VALUE = /^(unknown option '(?:--[^=']*=|-[^-])).+'/s;

export class StrictCommand extends Command {
  override createCommand(name?: string): Command {
    return new StrictCommand(name);
  }

  /**
   * Commander takes whatever follows an option as its value. So with an unset variable, `--admin-token $TOKEN --stamp-user`
   * would make "--stamp-user" the token. A value that begins with a dash must be joined to its option instead.
   */
  override parseOptions(args: string[]): ParseOptionsResult {
    for (const [index, arg] of args.entries()) {
      if (arg === "--") break;
      const option = this.options.find(({ long, short }) => arg === long || arg === short);
      if (option?.required && /^-./.test(args[index + 1] ?? ""))
        this.error(`option '${option.flags}' argument missing; if it begins with a dash, write ${option.long}=-...`);
    }
    return super.parseOptions(args);
  }

  /** Throws instead of printing, so that `main` reports a usage error as it does any other: in one printable line. */
  override error(message: string, { code }: ErrorOptions = {}): never {
    // The value of a misspelt option may be a secret.
    const cause = message.replace(/^error: /, "").replace(UNKNOWN_OPTION_WITH_VALUE, "$1...'");
    if (code !== "commander.missingArgument" && code !== "commander.excessArguments") throw new Error(cause);
    throw new Error(`${cause.replace(/\.$/, "")}. Usage: ${this.createHelp().commandUsage(this)}`);
  }
}

/** Parses an option's value. */
export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

/** Makes an option that may be repeated: its value is a list, with an item for each time that it was given. */
export function repeated<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}
