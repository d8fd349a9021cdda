// What an operator can do to a whole channel.
import { useRef } from "preact/hooks";
import { hasWildcard } from "../../../broker/channel.ts";
import { act } from "../api/actions.ts";
import { type Data, withQuery } from "../api/client.ts";
import { outcomeOf } from "../messages/actions.tsx";
import { ActionButton, Button } from "../parts/controls.tsx";
import { ask } from "../parts/dialog.tsx";
import { bytes, counted, number } from "../parts/format.ts";
import { isEmbedded } from "../state/server.ts";
import { isDeclared } from "./details.tsx";
import { type Channel, channelPath, keepsMessages, labelOf, phraseOf } from "./names.ts";

/** Delayed ones too; null if the back end cannot tell. */
export function countIn({ depth, delayed }: Channel): number | null {
  return depth === null ? null : depth + (delayed ?? 0);
}

function askToPurge(channel: Channel): void {
  const { unsettled, delayed } = channel;
  const count = countIn(channel);
  // KubeMQ's depth may or may not include what consumers hold.
  const free = count !== null && isEmbedded() ? count - unsettled : count;
  const what = free === null ? "every message" : counted(free, "message");
  const later = delayed ? `, ${number(delayed)} delayed among them` : "";
  const spared = unsettled > 0 ? ` It leaves ${counted(unsettled, "message")} held by consumers.` : "";
  ask({
    title: `Purge ${phraseOf(channel)}?`,
    consequence: `This discards ${what}${later}, and any that arrive meanwhile.${spared} It cannot be undone.`,
    verb: "Purge",
    action: async (signal) =>
      outcomeOf(
        await act("DELETE", `${channelPath(channel)}/messages`, signal),
        (some) => `Purged ${some} from ${labelOf(channel)}`,
      ),
  });
}

function askToRemove(channel: Channel): void {
  const count = keepsMessages(channel) ? countIn(channel) : 0;
  const consequences = [
    channel.bindings.length > 0 && "It stops collecting events.",
    count !== 0 && `This discards ${count === null ? "every message" : counted(count, "message")}.`,
    isDeclared(channel)
      ? "Its consumers are disconnected."
      : "Its consumers stay, with what they hold, and it is back as soon as a client uses it.",
    "It cannot be undone.",
  ];
  ask({
    title: `Remove ${phraseOf(channel)}?`,
    consequence: consequences.filter(Boolean).join(" "),
    verb: "Remove",
    async action(signal) {
      const page = location.hash;
      await act("DELETE", channelPath(channel), signal);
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
  ask({
    title: `Import into ${phraseOf(channel)}?`,
    consequence: `Each line of ${file.name} (${bytes(file.size)}) becomes a new message at its end, which consumers receive.`,
    verb: "Import",
    harmless: true,
    async action(signal) {
      const { count } = await act<Data<"Imported">>("POST", `${channelPath(channel)}/import`, signal, file);
      return `Imported ${counted(count, "message")} into ${labelOf(channel)}`;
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
  return (
    <>
      {pattern === "events" && (
        <a class="button primary" href={withQuery("#/tail", { topic: name })}>
          Tail live
        </a>
      )}
      {!hasWildcard(name) && (
        <a class="button" href={`#/send/${pattern}/${encodeURIComponent(name)}`}>
          Send here
        </a>
      )}
      {isQueue && isEmbedded() && <PauseButton queue={channel} />}
      {keeps && <ImportButton into={channel} />}
      {(isQueue || (keeps && isEmbedded())) && (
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
