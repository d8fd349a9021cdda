// What an operator can do to one message, to a selection, to a search's matches, or to all.
import { act, download, survey } from "../api/actions.ts";
import { type Data, reasonOf, withQuery } from "../api/client.ts";
import { type ChannelName, channelPath, labelOf, mayIn, phraseOf, placeOf, readName } from "../channels/names.ts";
import { ActionButton, Button, useTask } from "../parts/controls.tsx";
import { type ActionReport, ask } from "../parts/dialog.tsx";
import { abridged, counted, number } from "../parts/format.ts";
import { notify } from "../parts/notices.tsx";
import { type Filter, isFiltered, type ListedMessage } from "./scan.ts";

/** With no filter, `matching` is all of them, up to the bound `through`. `count` is null if it is not known. */
export type ActionTarget =
  | { one: ListedMessage }
  | { selected: ListedMessage[] }
  | { matching: Filter; count: number | null; through: string | null };

export type ActionName = keyof typeof ACTIONS;

const ACTIONS = {
  "move-back": {
    verb: "Move back",
    question: (some: string, channel: string) => `Move ${some} back from ${channel}?`,
    consequence:
      "Each goes to the end of the queue that it came from, and is delivered again. Mend what made it fail first.",
    done: (some: string) => `Moved ${some} back`,
  },
  "deliver-now": {
    verb: "Deliver now",
    question: (some: string, channel: string) => `Deliver ${some} of ${channel} now?`,
    consequence: "Whatever waits for its delay or for a retry stops waiting, and takes its turn in the queue.",
    done: (some: string) => `Ended the wait of ${some}`,
  },
  move: {
    verb: "Move",
    question: (some: string, channel: string) => `Move ${some} out of ${channel}?`,
    consequence: "Each goes to the end of the other queue, which is made if there is none.",
    done: (some: string, to: string) => `Moved ${some} to ${to}`,
  },
  discard: {
    verb: "Delete",
    question: (some: string, channel: string) => `Delete ${some} from ${channel}?`,
    consequence: "This cannot be undone.",
    done: (some: string) => `Deleted ${some}`,
  },
};

export function outcomeOf(
  { count, held, skipped, note }: Data<"Affected">,
  done: (some: string) => string,
): ActionReport {
  const rest = [
    held && `${number(held)} held by consumers ${held === 1 ? "was" : "were"} left`,
    skipped && `${number(skipped)} had gone or did not qualify`,
  ].filter(Boolean);
  const text = [done(counted(count, "message")), ...rest].join("; ");
  if (note) return { warning: `${text}. ${note}` };
  if (rest.length > 0) return { warning: text };
  return held === null ? `${text}. Any that consumers hold were left.` : text;
}

export function describeFilter({ search, state, cause, reason }: Filter): string {
  const named = (name: string, value?: string): string | false =>
    value !== undefined && (value ? `${name} “${abridged(value)}”` : `no ${name}`);
  return [named("text", search), named("state", state), named("cause", cause), named("reason", reason)]
    .filter(Boolean)
    .join(", ");
}

function nounOf(action: ActionName, target: ActionTarget): string {
  if ("one" in target) return `message ${target.one.sequence}`;
  if ("selected" in target) return counted(target.selected.length, "selected message");
  const noun = isFiltered(target.matching) ? "matching message" : "message";
  if (action === "deliver-now") return `every delayed ${noun}`;
  return target.count === null ? `every ${noun}` : counted(target.count, noun);
}

/** With its timestamp, the server refuses if the sequence is another message's by now. */
export function messagePath(channel: ChannelName, { sequence, timestamp }: ListedMessage, part = ""): string {
  return withQuery(`${channelPath(channel)}/messages/${sequence}${part}`, { timestamp });
}

function request(action: ActionName, channel: ChannelName, target: ActionTarget, signal: AbortSignal, body?: object) {
  type Affected = Data<"Affected">;
  if ("one" in target) {
    return action === "discard"
      ? act<Affected>("DELETE", messagePath(channel, target.one), signal)
      : act<Affected>("POST", messagePath(channel, target.one, `/${action}`), signal, body);
  }
  const selection =
    "matching" in target
      ? { ...target.matching, through: target.through ?? undefined }
      : {
          sequences: target.selected.map((each) => each.sequence),
          timestamps: target.selected.map((each) => each.timestamp),
        };
  return act<Affected>("POST", `${channelPath(channel)}/${action}`, signal, { ...selection, ...body });
}

function askTo(action: ActionName, channel: ChannelName, target: ActionTarget): void {
  const { verb, question, consequence, done } = ACTIONS[action];
  const filter = "matching" in target && describeFilter(target.matching);
  const scope = filter ? `These are the messages with ${filter}, on every page. ` : "";
  const origin = action === "move-back" && "one" in target && target.one.dead_letter?.origin;
  ask({
    title: question(nounOf(action, target), phraseOf(channel)),
    consequence: scope + (origin ? `It came from ${labelOf({ ...channel, name: origin })}. ` : "") + consequence,
    verb,
    harmless: action !== "discard",
    field: action === "move" ? "To the queue" : undefined,
    async action(signal, text) {
      const body = action === "move" ? { to: readName(text, "queues", placeOf(channel.name).vhost) } : undefined;
      return outcomeOf(await request(action, channel, target, signal, body), (some) =>
        done(some, labelOf({ name: body?.to ?? "" })),
      );
    },
  });
}

/** Matches change with time, so the server counts them for the question, and remembers which they were. */
async function withCount(channel: ChannelName, target: ActionTarget): Promise<ActionTarget> {
  if (!("matching" in target) || target.count !== null || !isFiltered(target.matching)) return target;
  const query = { ...target.matching, through: target.through ?? undefined };
  return { ...target, ...(await survey<Data<"Counted">>(withQuery(`${channelPath(channel)}/count`, query))) };
}

interface ButtonsProps {
  readonly channel: ChannelName;
  readonly target: ActionTarget;
  /** Those that are false are left out. */
  readonly actions: (ActionName | false)[];
  readonly enabled?: boolean;
  /** Tells these buttons from others with the same labels. */
  readonly name: string;
}

export function ActionButtons({ channel, target, actions, enabled, name }: ButtonsProps) {
  const { busy, run } = useTask();
  const begin = async (action: ActionName): Promise<void> => {
    const page = location.hash;
    try {
      const countedTarget = await withCount(channel, target);
      if (location.hash === page) askTo(action, channel, countedTarget);
    } catch (error) {
      notify("bad", reasonOf(error));
    }
  };
  return (mayIn(channel, "operate") ? actions : [])
    .filter((action) => action !== false)
    .map((action) => (
      <Button
        key={action}
        kind={action === "discard" ? "danger" : undefined}
        name={`${ACTIONS[action].verb} ${name}`}
        enabled={enabled}
        busy={busy}
        onClick={() => run(() => begin(action))}
      >
        {ACTIONS[action].verb}
      </Button>
    ));
}

interface DownloadProps {
  readonly path: string;
  readonly label: string;
  readonly enabled?: boolean;
  onSaved?(file: Awaited<ReturnType<typeof download>>): void;
}

export function DownloadButton({ path, label, enabled, onSaved }: DownloadProps) {
  const save = async (): Promise<string> => {
    const file = await download(path);
    onSaved?.(file);
    return `Downloaded ${file.name}`;
  };
  return (
    <ActionButton enabled={enabled} action={save}>
      {label}
    </ActionButton>
  );
}
