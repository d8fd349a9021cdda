import { withQuery } from "../api/client.ts";
import { countIn, latestExports } from "../channels/actions.tsx";
import type { Channel } from "../channels/names.ts";
import { number } from "../parts/format.ts";
import { offers } from "../state/server.ts";
import { ActionButtons, DownloadButton } from "./actions.tsx";
import { isWaitingForTime } from "./row.tsx";
import { isFiltered, type ListedMessage, type Scan } from "./scan.ts";

interface BulkActionsProps {
  readonly channel: Channel;
  readonly scan: Scan;
  readonly selected: ListedMessage[];
  readonly holdsDeadLetters: boolean;
}

/** Acts on the selection, or else on the matches, or else on all. A gateway can only move, and only all. */
export function BulkActions({ channel, scan, selected, holdsDeadLetters }: BulkActionsProps) {
  const { path, filter, side, sequence } = scan.view;
  const isQueue = channel.pattern === "queues";
  const isNarrowed = isFiltered(filter);
  if (selected.length > 0) {
    const [hasDead, hasWaiting] = [selected.some((each) => each.dead_letter), selected.some(isWaitingForTime)];
    return (
      <div class="actions">
        <strong>{number(selected.length)} selected:</strong>
        <ActionButtons
          channel={channel}
          target={{ selected }}
          actions={[hasDead && "move-back", hasWaiting && "deliver-now", "move", "discard"]}
          name="selected"
        />
      </div>
    );
  }
  const isWhole =
    scan.status === "done" && scan.cursor === null && !scan.hasBehind && (side === "before" || sequence === 0);
  const count = !isNarrowed ? countIn(channel) : isWhole ? scan.messages.length : null;
  const hasWaiting =
    offers("access to held or delayed messages") && (Boolean(channel.delayed) || scan.messages.some(isWaitingForTime));
  return (
    <div class="actions">
      <strong>{isNarrowed ? "All matches:" : "All messages:"}</strong>
      {isQueue && (offers("actions on single messages") || !isNarrowed) && (
        <ActionButtons
          channel={channel}
          target={
            isNarrowed
              ? { matching: filter, count: null, through: scan.through }
              : { matching: {}, count, through: channel.through }
          }
          actions={[holdsDeadLetters && "move-back", hasWaiting && "deliver-now", "move", isNarrowed && "discard"]}
          enabled={count !== 0}
          name={isNarrowed ? "all matches" : "all"}
        />
      )}
      <DownloadButton
        path={withQuery(`${path}/export`, filter)}
        label="Export"
        enabled={count !== 0}
        onSaved={(file) => isNarrowed || latestExports.set(path, file)}
      />
    </div>
  );
}
