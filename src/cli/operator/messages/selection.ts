// Which of a channel's messages a command is about, and what became of them.
import { type Command, Option } from "commander";
import type { Affected, Shape } from "../../../admin/shapes/index.ts";
import { counted } from "../../format.ts";
import { positiveInteger, repeated } from "../../options.ts";
import { jsonLine, print, printable } from "../../terminal.ts";

export const FILTER_NAMES = ["search", "state", "cause", "reason"] as const;

export type FilterFlags = Partial<Record<(typeof FILTER_NAMES)[number], string>>;

export function addFilterFlags(command: Command): Command {
  return command
    .option("--search <text>", "Only those with this text in the body or a header's value, in any case")
    .option("--state <state>", "Only those in this state: waiting, held, delayed or retry")
    .option("--cause <cause>", "Only dead letters of this cause: rejected, deliveries, expired or overflow")
    .option("--reason <text>", 'Only dead letters with exactly this reason; "" is those that have none');
}

export interface SelectionFlags extends FilterFlags {
  readonly sequence?: readonly number[];
  readonly through?: string;
}

export function addSelectionFlags(command: Command): Command {
  const sequence = new Option(
    "--sequence <n>",
    "Only the message with this sequence, as peek shows it; may be repeated",
  );
  return addFilterFlags(command)
    .addOption(sequence.argParser(repeated(positiveInteger)).conflicts([...FILTER_NAMES]))
    .option("--through <bound>", "None but those that peek or export saw; each prints the value to give");
}

export type Selection = FilterFlags & { sequences?: number[] };

/** Returns undefined if no filter was given, which means all messages. */
export function filterOf(flags: FilterFlags): FilterFlags | undefined {
  // An unset variable in a script must not select everything.
  for (const name of ["search", "state"] as const) if (flags[name] === "") throw new Error(`--${name} is empty`);
  const given = FILTER_NAMES.filter((name) => flags[name] !== undefined);
  return given.length > 0 ? Object.fromEntries(given.map((name) => [name, flags[name]])) : undefined;
}

/** Returns undefined if neither a sequence nor a filter was given, which means all messages. */
export function selectionOf(flags: SelectionFlags): Selection | undefined {
  return flags.sequence ? { sequences: [...new Set(flags.sequence)] } : filterOf(flags);
}

export interface Wording {
  /** Takes such words as "2 messages". */
  done(messages: string): string;
  /** Why a message may be skipped. */
  readonly skipped: string;
}

/** Prints what an action did. Then throws if a message that `--sequence` named was left as it was. */
export async function reportAffected(
  affected: Shape<typeof Affected>,
  flags: { readonly json?: true; readonly sequence?: readonly number[] },
  wording: Wording,
): Promise<void> {
  const { count, held, skipped, note = "" } = affected;
  const lines = [
    wording.done(counted(count, "message")),
    held ? `Left ${counted(held, "message")} that a consumer holds` : "",
    held === null ? "Any that a consumer holds were left; the back end cannot count them" : "",
    skipped ? `Skipped ${counted(skipped, "message")}: ${wording.skipped}` : "",
    note,
  ];
  await print(flags.json ? jsonLine(affected) : lines.map((line) => line && `${printable(line)}\n`).join(""));
  if (flags.sequence && (held || skipped)) throw new Error("not every message that was named could be acted on");
}
