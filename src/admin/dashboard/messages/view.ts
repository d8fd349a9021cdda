// Which messages a channel's page shows, as its address says.
import type { Query } from "../api/client.ts";
import { type Channel, channelPath } from "../channels/names.ts";
import { chosen } from "../parts/controls.tsx";
import { setParameters, useParameters, wholeNumber } from "../state/address.ts";
import { END, type View } from "./scan.ts";

const UNKNOWN_DEPTH_MS = 5000;

export const STATES = {
  "": "Any state",
  waiting: "Waiting",
  held: "Held",
  delayed: "Delayed",
  retry: "Waiting for a retry",
};

export function useView(channel: Channel): View {
  const { search, state, cause, reason, after, before } = useParameters();
  const filter = { search: search || undefined, state: chosen(STATES, state) || undefined, cause, reason };
  const end = before === "end" ? END : wholeNumber(before);
  const anchor = end
    ? ({ side: "before", sequence: end } as const)
    : ({ side: "after", sequence: wholeNumber(after) ?? 0 } as const);
  return { path: channelPath(channel), filter, ...anchor };
}

/** Sets filters or turns the page. Unless `changed` gives `after` or `before`, the view starts at the oldest message. */
export function changeView(changed: Query): void {
  setParameters({ after: undefined, before: undefined, ...changed });
}

/** A text that changes whenever the channel's messages may have changed. With no known depth, it changes with time. */
export function revisionOf(channel: Channel): string {
  const { depth, delayed, unsettled, sent, delivered, first_sequence, last_sequence } = channel;
  const kept = depth ?? Math.floor(Date.now() / UNKNOWN_DEPTH_MS);
  return [kept, delayed, unsettled, sent, delivered, first_sequence, last_sequence].join();
}
