import process from "node:process";
import type { Command } from "commander";
import { z } from "zod";
import { loadFile } from "../../access/files.ts";
import { parseJson } from "../../access/json.ts";
import { isLoopback } from "../../access/network/origins.ts";
import { Semaphore } from "../../broker/primitives/semaphore.ts";
import { checked, isOfConnectedClient, MAX_FILE_MIB, PARTS } from "../../server/definitions/shapes.ts";
import { accountOf, type StompAccount } from "../client/options.ts";
import type { TlsFlags } from "../endpoint.ts";
import { counted } from "../format.ts";
import { positiveInteger } from "../options.ts";
import { Interrupted, stopSignal } from "../signals.ts";
import { messageOf, print, printable, remark, showProgress } from "../terminal.ts";
import { checkQueue } from "./brokers.ts";
import { type MovedQueue, Shovel } from "./shovel.ts";

const HOSTS_AT_ONCE = 32;
const PROGRESS_MS = process.stderr.isTTY ? 250 : 2000;
const UNSEEN = "The shovel cannot see messages that the source is still delaying, or that other consumers hold.";

interface ShovelFlags extends TlsFlags {
  readonly from?: string;
  readonly to?: string;
  readonly definitionsFile?: string;
  readonly quiet: number;
  readonly follow?: true;
}

export function defineShovel(command: Command): void {
  command
    .description(
      "Moves the messages of queues, such as /queue/orders, from one STOMP broker to another, in order and with their " +
        "headers. Each is acknowledged at the source only after the target's RECEIPT, so it can be killed and run " +
        `again: nothing is lost, and those that were on their way may arrive twice. ${UNSEEN}\n` +
        "A URL is tcp://login:passcode@host:port/vhost, or tls://. Without a virtual host, --to has that of --from.",
    )
    .option("--from <url>", "The source; STOMPGATE_SHOVEL_FROM keeps its passcode out of the process list")
    .option("--to <url>", "The target, or STOMPGATE_SHOVEL_TO")
    .option(
      "--definitions-file <file>",
      "Take every queue in RabbitMQ's export, or those of the virtual host of --from",
    )
    .option("--quiet <seconds>", "End when no message has come for this long", positiveInteger, 5)
    .option("--follow", "Go on until it is stopped, as during a cut-over")
    .option("--ca-file <pem>", "The CAs that signed the brokers' certificates")
    .action(shovel);
}

async function shovel(destinations: string[], flags: ShovelFlags): Promise<void> {
  const [from, to] = [accountFor("from", flags), accountFor("to", flags)];
  const byHost = await queuesByHost(destinations, flags, from.vhost);
  if (to.vhost !== undefined && byHost.size > 1)
    throw new Error("the file has queues in several virtual hosts, so name one in --from, or none in --to");
  const [source, target] = [from.endpoint, to.endpoint];
  const isOneBroker =
    source.port === target.port && (source.host === target.host || [source.host, target.host].every(isLoopback));
  if (isOneBroker && [...byHost.keys()].some((vhost = "/") => vhost === (to.vhost ?? vhost)))
    throw new Error("--from and --to are the same broker and virtual host");

  const all = [...byHost].flatMap(([vhost, queues]) => queues.map((queue) => ({ vhost, queue })));
  const nameOf = (vhost: string | undefined, what: string): string => (byHost.size > 1 ? `${what} in ${vhost}` : what);
  const moved = (): string =>
    `Moved ${counted(
      all.reduce((sum, { queue }) => sum + queue.moved, 0),
      "message",
    )}`;
  let [problems, shown] = [0, moved()];
  const complain = (problem: string): void => {
    problems++;
    showProgress("");
    void remark(problem);
  };
  const progress = setInterval(() => {
    if (shown !== moved()) void (process.stderr.isTTY ? showProgress : remark)(`${moved()} so far`);
    shown = moved();
  }, PROGRESS_MS);
  const stopping = new AbortController();
  void stopSignal().then((signal) => stopping.abort(signal));
  const permits = new Semaphore(flags.follow ? byHost.size : HOSTS_AT_ONCE);
  await remark(`Moving ${counted(all.length, "queue")}. ${UNSEEN}`);
  await Promise.all(
    [...byHost].map(async ([vhost, queues]) => {
      const leave = await permits.enter();
      const options = {
        from: { ...from, vhost },
        to: { ...to, vhost: to.vhost ?? vhost },
        quietMs: flags.follow ? Number.POSITIVE_INFINITY : flags.quiet * 1000,
        stop: stopping.signal,
        complain: ({ destination }: MovedQueue, problem: string) =>
          complain(`${nameOf(vhost, destination)}: ${problem}`),
      };
      if (!stopping.signal.aborted)
        await new Shovel(queues, options)
          .run()
          .catch((error) => complain(`${nameOf(vhost, "Stopped")} ${messageOf(error)}`));
      leave();
    }),
  );
  clearInterval(progress);
  showProgress("");
  const lines = all
    .filter(({ queue }) => queue.moved > 0)
    .map(({ vhost, queue }) => `${nameOf(vhost, queue.destination)}: ${queue.moved}`);
  await print([...lines, moved()].map((line) => `${printable(line)}\n`).join(""));
  if (problems > 0) throw new Error("not everything was moved; what was not is still at the source");
  if (stopping.signal.aborted && !flags.follow) throw new Interrupted(stopping.signal.reason);
}

function accountFor(side: "from" | "to", flags: ShovelFlags): StompAccount {
  const variable = `STOMPGATE_SHOVEL_${side.toUpperCase()}`;
  const url = flags[side] ?? process.env[variable];
  if (!url) throw new Error(`give --${side}, or set ${variable}`);
  return accountOf(url, `--${side}`, /^(tls|ssl):/.test(url) ? flags : {});
}

async function queuesByHost(
  destinations: string[],
  flags: ShovelFlags,
  only: string | undefined,
): Promise<Map<string | undefined, MovedQueue[]>> {
  const wanted = destinations.map((each): [string | undefined, string] => [only, checkQueue(each)]);
  const file = flags.definitionsFile ?? (destinations.length === 0 && process.env.STOMPGATE_DEFINITIONS_FILE);
  if (file) {
    // The export of a single virtual host does not name it.
    const shape = z.object({ queues: z.array(PARTS.queues.extend({ vhost: z.string().default(only ?? "/") })) });
    const { queues } = await loadFile(
      "--definitions-file",
      file,
      (text) => checked(shape, parseJson(text, "it is not valid JSON")),
      { maxMiB: MAX_FILE_MIB },
    );
    for (const queue of queues) {
      if (queue.vhost !== (only ?? queue.vhost) || isOfConnectedClient(queue)) continue;
      if ((queue.arguments["x-queue-type"] ?? queue.type) === "stream")
        throw new Error(`${queue.name} is a stream, which cannot be moved`);
      wanted.push([queue.vhost, `/queue/${queue.name.replaceAll("/", "%2F")}`]);
    }
  }
  if (wanted.length === 0) throw new Error("name the queues to move, or give a --definitions-file that has some");
  const byHost = new Map<string | undefined, Set<string>>();
  for (const [vhost, destination] of wanted)
    byHost.set(vhost, (byHost.get(vhost) ?? new Set<string>()).add(destination));
  return new Map(
    [...byHost].map(([vhost, names]) => [
      vhost,
      [...names].map((destination) => ({ destination, moved: 0, refused: 0 })),
    ]),
  );
}
