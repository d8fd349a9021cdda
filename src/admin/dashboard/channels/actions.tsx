// What an operator can do to a whole channel.
import { useRef } from "preact/hooks";
import { hasWildcard } from "../../../broker/channel.ts";
import { act } from "../api/actions.ts";
import { type Data, isRefusal, NoAnswer, withQuery } from "../api/client.ts";
import { outcomeOf } from "../messages/actions.tsx";
import { ActionButton, Button } from "../parts/controls.tsx";
import { ask } from "../parts/dialog.tsx";
import { bytes, counted, number } from "../parts/format.ts";
import { offers } from "../state/server.ts";
import { isDeclared } from "./details.tsx";
import { type Channel, channelPath, keepsMessages, labelOf, mayIn, phraseOf } from "./names.ts";

/** Delayed ones too; null if the back end cannot tell. */
export function countIn({ depth, delayed }: Channel): number | null {
  return depth === null ? null : depth + (delayed ?? 0);
}

/** By a channel's path: its whole export, until the next purge, which stops at the messages in that file. */
export const latestExports = new Map<string, { name: string; through: string | null }>();
/** By a channel's path and a file's name: the id under which an import that failed can go on. */
const unfinishedImports = new Map<string, string>();
/** The status with which the server refuses to go on with a file that is not the one that it began. */
const ANOTHER_FILE = 422;

function askToPurge(channel: Channel): void {
  const { unsettled, delayed } = channel;
  const path = channelPath(channel);
  const exported = latestExports.get(path);
  const count = countIn(channel);
  const later = delayed ? `, ${number(delayed)} delayed among them` : "";
  const all = count === null ? "every message" : counted(count, "message") + later;
  const what = exported?.through ? `only the messages that you exported to ${exported.name}` : all;
  const spared = unsettled > 0 ? ` It leaves any that consumers hold: ${number(unsettled)} now.` : "";
  const through = exported?.through ?? channel.through ?? undefined;
  ask({
    title: `Purge ${phraseOf(channel)}?`,
    consequence: `This discards ${what}.${spared} It cannot be undone.`,
    verb: "Purge",
    action(signal) {
      latestExports.delete(path);
      return act<Data<"Affected">>("DELETE", withQuery(`${path}/messages`, { through }), signal).then((affected) =>
        outcomeOf(affected, (some) => `Purged ${some} from ${labelOf(channel)}`),
      );
    },
  });
}

function askToRemove(channel: Channel): void {
  const count = keepsMessages(channel) ? countIn(channel) : 0;
  // A queue that collects a busy topic never stands still, and is removed to stop just that.
  const collects = channel.bindings.length > 0;
  const through = (!collects && channel.through) || undefined;
  const consequences = [
    collects && "It stops collecting events, and discards all that it collects until then.",
    count !== 0 && `This discards ${count === null ? "every message" : counted(count, "message")}.`,
    isDeclared(channel)
      ? "Its consumers are disconnected."
      : "Its consumers stay, with what they hold, and it is back as soon as a client uses it.",
    channel.paused && "It stays paused, and so stays in the list, until you resume it.",
    "It cannot be undone.",
  ];
  ask({
    title: `Remove ${phraseOf(channel)}?`,
    consequence: consequences.filter(Boolean).join(" "),
    verb: "Remove",
    async action(signal) {
      const page = location.hash;
      await act("DELETE", withQuery(channelPath(channel), { through }), signal);
      if (location.hash === page) location.hash = "#/channels";
      return `Removed ${labelOf(channel)}`;
    },
  });
}

function askToPause(queue: Channel): void {
  ask({
    title: `Pause ${phraseOf(queue)}?`,
    consequence:
      "It takes messages in and delivers none until it is resumed. Consumers stay connected, and can finish what they hold.",
    verb: "Pause",
    harmless: true,
    action: (signal) => act("POST", `${channelPath(queue)}/pause`, signal).then(() => `Paused ${labelOf(queue)}`),
  });
}

function askToImport(channel: Channel, file: File): void {
  const key = `${channelPath(channel)} ${file.name}`;
  const earlier = unfinishedImports.get(key);
  // Outside a secure context there is no randomUUID.
  const id = earlier ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  const skipped = earlier ? " The lines that went in before it failed are passed over." : "";
  ask({
    title: `Import into ${phraseOf(channel)}?`,
    consequence: `Each line of ${file.name} (${bytes(file.size)}) becomes a new message at its end.${skipped}`,
    verb: "Import",
    harmless: true,
    async action(signal) {
      unfinishedImports.set(key, id);
      const path = withQuery(`${channelPath(channel)}/import`, { id });
      const { count, held, expired } = await act<Data<"Imported">>("POST", path, signal, file).catch((error: Error) => {
        if (isRefusal(error, ANOTHER_FILE)) {
          unfinishedImports.delete(key);
          throw new Error(`${error.message}. Choose it again to import all of it.`);
        }
        const cause = error instanceof NoAnswer ? "The import got no answer" : error.message;
        throw new Error(`${cause}. Import ${file.name} again from this tab, and it goes on from where it stopped.`);
      });
      unfinishedImports.delete(key);
      const done = `Imported ${counted(count, "message")} into ${labelOf(channel)}`;
      const rest = [
        expired && `${number(expired)} had expired already, and will not be delivered`,
        held && `left out ${number(held)} that consumers held during the export`,
      ].filter(Boolean);
      return rest.length > 0 ? { warning: [done, ...rest].join("; ") } : done;
    },
  });
}

function ImportButton({ into }: { into: Channel }) {
  const input = useRef<HTMLInputElement>(null);
  const take = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    const [file] = currentTarget.files ?? [];
    if (file) askToImport(into, file);
    // Or choosing the same file again would be no change.
    currentTarget.value = "";
  };
  return (
    <>
      <Button onClick={() => input.current?.click()}>Import</Button>
      <input ref={input} type="file" hidden onChange={take} />
    </>
  );
}

function PauseButton({ queue }: { queue: Channel }) {
  const resume = (): Promise<string> =>
    act("POST", `${channelPath(queue)}/resume`).then(() => `Resumed ${labelOf(queue)}`);
  return queue.paused ? (
    <ActionButton kind="primary" action={resume}>
      Resume
    </ActionButton>
  ) : (
    <Button onClick={() => askToPause(queue)}>Pause</Button>
  );
}

export function ChannelActions({ channel, isListed }: { channel: Channel; isListed: boolean }) {
  const { pattern, name } = channel;
  const keeps = keepsMessages(channel);
  const isQueue = keeps && pattern === "queues";
  const tail = pattern === "events" && mayIn(channel, "inspect") && (
    <a class="button primary" href={withQuery("#/tail", { topic: name })}>
      Tail live
    </a>
  );
  if (!mayIn(channel, "operate")) return tail || null;
  return (
    <>
      {tail}
      {!hasWildcard(name) && (
        <a class="button" href={`#/send/${pattern}/${encodeURIComponent(name)}`}>
          Send here
        </a>
      )}
      {isQueue && offers("pausing a queue") && <PauseButton queue={channel} />}
      {keeps && <ImportButton into={channel} />}
      {(isQueue || (keeps && offers("purging a store"))) && (
        <Button kind="danger" enabled={countIn(channel) !== 0} onClick={() => askToPurge(channel)}>
          Purge
        </Button>
      )}
      {!hasWildcard(name) && (
        <Button kind="danger" enabled={isListed} onClick={() => askToRemove(channel)}>
          Remove
        </Button>
      )}
    </>
  );
}
