import { type ParseArgsConfig, parseArgs } from "node:util";
import { print } from "./terminal.ts";

export type OptionSpecs = NonNullable<ParseArgsConfig["options"]>;
export type Values<T extends OptionSpecs> = ReturnType<typeof parseArgs<{ options: T }>>["values"];

export interface CommandLine<T extends OptionSpecs> {
  /** The first argument, or "" if it may be left out and was. */
  readonly subject: string;
  readonly extra: string | undefined;
  readonly values: Values<T>;
}

/** The first line of `help` gives the arguments, as `<needed>` and `[optional]`. After `--help` there is no result. */
export async function readCommandLine<const T extends OptionSpecs>(
  args: string[],
  options: T,
  help: string,
): Promise<CommandLine<T> | undefined> {
  const all: OptionSpecs = { ...options, help: { type: "boolean", short: "h" } };
  const { values, positionals } = parseArgs({ args, options: all, allowPositionals: true });
  if (values.help) return void (await print(help));
  const [usage = ""] = help.split("\n");
  const needed = usage.match(/<\w+>/g)?.length ?? 0;
  const optional = usage.match(/\[(?!options)\w+\]/g)?.length ?? 0;
  if (positionals.length < needed) throw new Error(`an argument is missing. ${usage}`);
  if (positionals.length > needed + optional) throw new Error(`too many arguments. ${usage}`);
  const [subject = "", extra] = positionals;
  return { subject, extra, values: values as Values<T> };
}

/** No option means no limit. */
export function countOf(text: string | undefined, option = "--count"): number {
  if (text === undefined) return Number.POSITIVE_INFINITY;
  if (!/^[1-9]\d*$/.test(text))
    throw new Error(`${option} must be a whole number above 0, not ${JSON.stringify(text)}`);
  return Number(text);
}
