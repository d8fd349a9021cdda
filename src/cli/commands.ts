import type { Runtime } from "../server/runtime.ts";

/** Resolves to the exit code. */
export type RunCommand = (args: string[], runtime: Runtime) => Promise<number>;

/** Its usage begins with its name. It loads only when it is run. */
type CliCommand = readonly [usage: string, summary: string, load: () => Promise<RunCommand>];

// biome-ignore format: one command to a line reads as a table
const GROUPS: Readonly<Record<string, readonly CliCommand[]>> = {
  "On the server's machine": [
    ["serve", "Run the server; this is the default", async () => (await import("./host/serve.ts")).serveCommand(describeCommands())],
    ["check", "Validate the settings and their files, without serving", async () => (await import("./host/check.ts")).check],
    ["add-user <login>", "Add a login to the users file", async () => (await import("./host/add-user.ts")).addUser],
    ["restore <file>", "Put a backup into the data folder", async () => (await import("./host/restore.ts")).restore],
    ["repair <from> <to>", "Copy what can be read of a damaged data folder to a new one", async () => (await import("./host/repair.ts")).repair],
  ],
  "As a client": [
    ["send <destination> [body]", "Send a message", async () => (await import("./client/send.ts")).send],
    ["subscribe <destination>", "Print messages as they arrive", async () => (await import("./client/subscribe.ts")).subscribe],
    ["request <destination> [body]", "Send a command or query and print the reply", async () => (await import("./client/request.ts")).request],
    ["respond <destination>", "Answer commands or queries", async () => (await import("./client/respond.ts")).respond],
  ],
  "As an operator, through the management API": [
    ["status", "Say whether the server is ready, with its totals", async () => (await import("./operator/status.ts")).status],
    ["channels [text]", "List queues, topics and the rest", async () => (await import("./operator/channels.ts")).channels],
    ["connections [text]", "List open or closed connections", async () => (await import("./operator/connections.ts")).connections],
    ["peek <channel>", "Find and read messages without taking them", async () => (await import("./operator/messages/peek.ts")).peek],
    ["tail <topic>", "Watch a topic's events", async () => (await import("./operator/messages/tail.ts")).tail],
    ["purge <channel>", "Delete all messages, or some", async () => (await import("./operator/messages/purge.ts")).purge],
    ["move-back <queue>", "Return dead letters to where they came from", async () => (await import("./operator/messages/move.ts")).moveBack],
    ["move <queue> <to>", "Move messages to another queue", async () => (await import("./operator/messages/move.ts")).move],
    ["deliver-now <queue>", "End the wait of delayed messages and retries", async () => (await import("./operator/messages/move.ts")).deliverNow],
    ["pause <queue>", "Stop a queue's deliveries", async () => (await import("./operator/pause.ts")).pause],
    ["resume <queue>", "Start them again", async () => (await import("./operator/pause.ts")).resume],
    ["export <channel> [file]", "Save messages as JSON lines", async () => (await import("./operator/messages/export.ts")).exportMessages],
    ["import <channel> [file]", "Add the messages of an export", async () => (await import("./operator/messages/import.ts")).importMessages],
    ["backup [file]", "Save a running server's data", async () => (await import("./operator/backup.ts")).backup],
  ],
};

export const COMMANDS: ReadonlyMap<string, () => Promise<RunCommand>> = new Map(
  Object.values(GROUPS).flatMap((commands) => commands.map(([usage, , load]) => [usage.replace(/ .*/, ""), load])),
);

function describeCommands(): string {
  const describe = ([usage, summary]: CliCommand): string => `  ${usage.padEnd(30)}${summary}\n`;
  return Object.entries(GROUPS)
    .map(([title, commands]) => `${title}:\n${commands.map(describe).join("")}`)
    .join("\n");
}
