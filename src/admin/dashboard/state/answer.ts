import { useEffect, useRef, useState } from "preact/hooks";
import { get, NoAnswer, type Query, withQuery } from "../api/client.ts";
import { changes, live } from "./server.ts";
import { useSignal } from "./signal.ts";

const REFRESH_MS = 1000;
/** A server that is slow to answer, as with a million channels, gets this many times as long to do its own work. */
const REST_FACTOR = 3;

export interface PolledAnswer<T> {
  /** The latest, which stays while another query is on its way. A refusal ends it. */
  readonly data?: T;
  /** The address that `data` came from. */
  readonly from?: string;
  readonly error?: unknown;
}

interface PollOptions {
  readonly everyMs?: number;
  /** For a costly route: it is read again only once this has changed. */
  readonly revision?: string;
}

/** Keeps reading one of the API's routes, and reads at once after an action. */
export function useAnswer<T>(
  path: string,
  query: Query = {},
  { everyMs = REFRESH_MS, revision }: PollOptions = {},
): PolledAnswer<T> {
  const [answer, setAnswer] = useState<PolledAnswer<T>>({});
  const [isLive, changed] = [useSignal(live), useSignal(changes)];
  const from = withQuery(path, query);
  const latestRevision = useRef(revision);
  latestRevision.current = revision;
  useEffect(() => {
    if (!isLive) return;
    const stop = new AbortController();
    let timer: number | undefined;
    let known: string | undefined;
    const read = async (): Promise<void> => {
      if (known !== undefined && known === latestRevision.current) {
        timer = setTimeout(read, REFRESH_MS);
        return;
      }
      known = latestRevision.current;
      const startedAt = performance.now();
      const next: PolledAnswer<T> = await get<T>(from, stop.signal).then(
        (data) => ({ data, from }),
        (error) => ({ error }),
      );
      if (stop.signal.aborted) return;
      if (next.error) known = undefined;
      setAnswer((old) => (next.error instanceof NoAnswer ? { ...old, ...next } : next));
      timer = setTimeout(read, Math.max(everyMs, REST_FACTOR * (performance.now() - startedAt)));
    };
    void read();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [from, everyMs, isLive, changed]);
  return answer;
}
