import type { Command } from "commander";
import type { Affected, Shape } from "../../../admin/shapes/index.ts";
import { AdminClient, addReportFlags, type ReportFlags } from "../admin-client.ts";
import { CHANNEL_HELP, channelOf, labelOf, pathOf, remarkIfUnused } from "../channel.ts";
import { addSelectionFlags, reportAffected, type SelectionFlags, selectionOf } from "./selection.ts";

interface MoveCommand {
  readonly about: string;
  readonly skipped: string;
  done(messages: string, from: string, to: string | undefined): string;
}

export const defineMoveBack = definitionOf({
  about: "Returns each dead letter in a queue, such as /queue/dlq/orders, to the queue that it came from.",
  skipped: "no longer there, or not a dead letter",
  done: (messages, from) => `Moved ${messages} back from ${from}`,
});

export const defineMove = definitionOf({
  about: "Moves a queue's messages to the end of another queue.",
  skipped: "no longer there",
  done: (messages, from, to) => `Moved ${messages} from ${from} to ${to}`,
});

export const defineDeliverNow = definitionOf({
  about: "Ends the wait of a queue's messages that are delayed or waiting for a retry.",
  skipped: "no longer there, or not waiting for a time",
  done: (messages, from) => `Made ${messages} ready in ${from}`,
});

function definitionOf(wording: MoveCommand): (command: Command) => void {
  return (command) => {
    addSelectionFlags(command)
      .description(
        `${wording.about} It acts on all, or on those that the options select. Those that a consumer holds stay as ` +
          `they are.\n${CHANNEL_HELP}`,
      )
      .action(() => moveMessages(command, wording));
    addReportFlags(command);
  };
}

/** The API's route has the same name as the command. Only `move` has a second argument. */
async function moveMessages(command: Command, { skipped, done }: MoveCommand): Promise<void> {
  const [source = "", target] = command.args;
  const flags = command.opts<SelectionFlags & ReportFlags>();
  const from = channelOf(source, ["queues"]);
  const to = target === undefined ? undefined : channelOf(target, ["queues"]);
  const json = { ...selectionOf(flags), through: flags.through, to: to?.name };
  const api = new AdminClient(flags);
  if (to) await remarkIfUnused(api, to);
  const affected = await api.change<Shape<typeof Affected>>("POST", `${pathOf(from)}/${command.name()}`, { json });
  if (affected.count === 0) await remarkIfUnused(api, from);
  return reportAffected(affected, flags, {
    done: (messages) => done(messages, labelOf(from), to && labelOf(to)),
    skipped,
  });
}
