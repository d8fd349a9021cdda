import type { Command, OutputConfiguration } from "commander";
import type { Runtime } from "../server/runtime.ts";
import { StrictCommand } from "./options.ts";

/** Gives a command its description, its options and its action. */
type DefineCommand = (command: Command, runtime: Runtime) => void;

/** The usage is the command's name and arguments. Only the module of the command that runs is loaded. */
type CliCommand = readonly [usage: string, summary: string, load: () => Promise<DefineCommand>];

// biome-ignore format: one command to a line reads as a table
const GROUPS: Readonly<Record<string, readonly CliCommand[]>> = {
  "On the server's machine": [
    ["serve", "Run the server; this is the default", async () => (await import("./host/serve.ts")).defineServe],
    ["check", "Validate the settings and their files, without serving", async () => (await import("./host/check.ts")).defineCheck],
    ["add-user <login>", "Add a login to the users file", async () => (await import("./host/add-user.ts")).defineAddUser],
    ["restore <file>", "Put a backup into the data folder", async () => (await import("./host/restore.ts")).defineRestore],
    ["repair <from> <to>", "Copy what can be read of a damaged data folder to a new one", async () => (await import("./host/repair.ts")).defineRepair],
    ["leave-group", "Take the data folder out of its group", async () => (await import("./host/leave-group.ts")).defineLeaveGroup],
  ],
  "As a client": [
    ["send <destination> [body]", "Send a message", async () => (await import("./client/send.ts")).defineSend],
    ["subscribe <destination>", "Print messages as they arrive", async () => (await import("./client/subscribe.ts")).defineSubscribe],
    ["request <destination> [body]", "Send a command or query and print the reply", async () => (await import("./client/request.ts")).defineRequest],
    ["respond <destination> [reply]", "Answer commands or queries", async () => (await import("./client/respond.ts")).defineRespond],
    ["shovel [destination...]", "Move queues from one STOMP broker to another", async () => (await import("./shovel/command.ts")).defineShovel],
  ],
  "As an operator, through the management API": [
    ["status", "Say whether the server is ready, with its totals", async () => (await import("./operator/status.ts")).defineStatus],
    ["channels [text]", "List queues, topics and the rest", async () => (await import("./operator/channels.ts")).defineChannels],
    ["connections [text]", "List open or closed connections", async () => (await import("./operator/connections.ts")).defineConnections],
    ["peek <channel>", "Find and read messages without taking them", async () => (await import("./operator/messages/peek.ts")).definePeek],
    ["tail <topic>", "Watch a topic's events", async () => (await import("./operator/messages/tail.ts")).defineTail],
    ["purge <channel>", "Delete all messages, or some", async () => (await import("./operator/messages/purge.ts")).definePurge],
    ["move-back <queue>", "Return dead letters to where they came from", async () => (await import("./operator/messages/move.ts")).defineMoveBack],
    ["move <queue> <to>", "Move messages to another queue", async () => (await import("./operator/messages/move.ts")).defineMove],
    ["deliver-now <queue>", "End the wait of delayed messages and retries", async () => (await import("./operator/messages/move.ts")).defineDeliverNow],
    ["pause <queue>", "Stop a queue's deliveries", async () => (await import("./operator/pause.ts")).definePause],
    ["resume <queue>", "Start them again", async () => (await import("./operator/pause.ts")).defineResume],
    ["export <channel> [file]", "Save messages as JSON lines", async () => (await import("./operator/messages/export.ts")).defineExport],
    ["import <channel> [file]", "Add the messages of an export", async () => (await import("./operator/messages/import.ts")).defineImport],
    ["backup [file]", "Save a running server's data", async () => (await import("./operator/backup.ts")).defineBackup],
  ],
};

export function createProgram(runtime: Runtime, output: OutputConfiguration): Command {
  const program = new StrictCommand("stompgate")
    .description(
      "A STOMP server for KubeMQ's queues, events, event store, commands and queries. Each command has --help.",
    )
    .usage("[command] [options]")
    .helpOption("-h, --help", "Show this text")
    .helpCommand(false)
    .configureHelp({ minWidthToWrap: 30 })
    .configureOutput(output)
    .exitOverride()
    // All that follows a command's name is left for that command, whose options are not loaded yet.
    .enablePositionalOptions();
  for (const [title, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(`${title}:`);
    for (const [usage, summary, load] of commands) {
      const command = program.command(usage).summary(summary);
      program.hook("preSubcommand", async (_, chosen) => {
        if (chosen === command) (await load())(command, runtime);
      });
    }
  }
  // The commands have inherited --help by now. The program drops it, so that a misspelt command is always an error.
  return program.helpOption(false);
}
