import { useEffect, useState } from "preact/hooks";
import { call, type Data, NoAnswer, READ_PATIENCE_MS, reasonOf, unanswered, withQuery } from "../api/client.ts";
import { channelPath, readName } from "../channels/names.ts";
import { usualHost } from "../state/server.ts";

export const MAX_EVENTS = 200;
/** The server answers each poll within a moment, so a tail that is silent for this long has stalled. */
const PATIENCE_MS = 4000;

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
      const path = `${channelPath({ pattern: "events", name: readName(topic, "events", usualHost("inspect")) })}/tail`;
      const poll = String(Math.random());
      for (let again: "true" | undefined; ; again = "true") {
        const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(again ? PATIENCE_MS : READ_PATIENCE_MS)]);
        // Several tails keep all of a browser's connections busy, so any other request must go ahead of their polls.
        const answer = await call(withQuery(path, { search, poll, again }), { signal, priority: "low" });
        const text = await answer.text().catch(unanswered);
        const lines = text.split("\n").flatMap((line): ReceivedLine[] => (line ? [JSON.parse(line)] : []));
        if (lines.length > 0) setTail((old) => lines.reduce(withLine, old));
        if (lines.at(-1)?.type === "end") return;
      }
    }
    read().catch((error) => {
      const reason = error instanceof NoAnswer ? "The tail has stalled, so events are missing" : reasonOf(error);
      if (!stop.signal.aborted) setTail((old) => endOf(old, "failed", reason));
    });
    return () => stop.abort();
  }, [topic, search, wanted]);
  return tail;
}
