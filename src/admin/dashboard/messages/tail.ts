import { useEffect, useState } from "preact/hooks";
import { follow } from "../api/actions.ts";
import { type Data, reasonOf, withQuery } from "../api/client.ts";
import { channelPath, readName } from "../channels/names.ts";

export const MAX_EVENTS = 200;

type ReceivedLine = Data<"TailLine">;
export type TailEvent = Extract<ReceivedLine, { type: "event" }> & { readonly id: number };

export interface TailState {
  readonly status: "connecting" | "live" | "ended" | "failed";
  readonly reason?: string;
  /** Newest first. */
  readonly events: TailEvent[];
  readonly received: number;
  readonly skipped: number;
}

const CONNECTING: TailState = { status: "connecting", events: [], received: 0, skipped: 0 };

function withLine(tail: TailState, line: ReceivedLine): TailState {
  switch (line.type) {
    case "live":
      return { ...tail, status: "live" };
    case "skipped":
      return { ...tail, skipped: tail.skipped + line.count };
    case "end":
      return { ...tail, status: "ended", reason: line.reason };
    case "event": {
      const id = tail.received + 1;
      return { ...tail, received: id, events: [{ ...line, id }, ...tail.events.slice(0, MAX_EVENTS - 1)] };
    }
  }
}

function endOf(tail: TailState, status: "ended" | "failed", reason: string): TailState {
  return tail.status === "ended" ? tail : { ...tail, status, reason };
}

/** Follows a topic for as long as it is `wanted` and the component is shown. */
export function useTail(topic: string, search: string | undefined, wanted: boolean): TailState {
  const [tail, setTail] = useState(CONNECTING);
  useEffect(() => {
    if (!wanted) return setTail((old) => endOf(old, "ended", ""));
    const stop = new AbortController();
    async function read(): Promise<void> {
      const path = withQuery(`${channelPath({ pattern: "events", name: readName(topic, "events") })}/tail`, { search });
      for await (const lines of follow<ReceivedLine>(path, stop.signal)) setTail((old) => lines.reduce(withLine, old));
      setTail((old) => endOf(old, "failed", "The connection to the server ended"));
    }
    read().catch((error) => stop.signal.aborted || setTail((old) => endOf(old, "failed", reasonOf(error))));
    return () => stop.abort();
  }, [topic, search, wanted]);
  return tail;
}
