// Fills one page of messages. The server answers in slices, which may be short or empty, so that can take many calls.
import { useEffect, useRef, useState } from "preact/hooks";
import { type Data, get, NoAnswer, withQuery } from "../api/client.ts";
import { changes, live } from "../state/server.ts";
import { useSignal } from "../state/signal.ts";

export const PAGE_MESSAGES = 20;
/** As `before`, it asks for the newest page. */
export const END = Number.MAX_SAFE_INTEGER;
/** An opened message asks for more. */
export const PREVIEW_BYTES = 2048;
/** The shortest time from one catching up to the next. */
const REFRESH_MS = 3000;
/** A search that looked at more messages than this is not repeated unasked. */
const MAX_REPEATED = 2000;

export type ListedMessage = Data<"KeptMessage">;
export type Filter = Partial<Record<"search" | "state" | "cause" | "reason", string>>;

export interface View {
  /** The channel's. */
  readonly path: string;
  readonly filter: Filter;
  /** The page begins after `sequence`, or ends before it. */
  readonly side: "after" | "before";
  readonly sequence: number;
}

export interface Scan {
  readonly view: View;
  /** Changes when the operator asks or acts, and not when the page only catches up. */
  readonly edition: number;
  /** The channel's, when the scan began. */
  readonly revision: string;
  readonly status: "scanning" | "stopped" | "failed" | "done";
  readonly error?: unknown;
  readonly messages: ListedMessage[];
  readonly scanned: number;
  readonly outOfReach: number;
  /** Keeps an action from messages that came after the scan began. */
  readonly through: string | null;
  /** Where to go on from; null at the end. */
  readonly cursor: number | null;
  /** Whether there are messages on the side that the scan leads away from. */
  readonly hasBehind: boolean;
}

/** A sequence can come to be another message's. */
export function keyOf({ sequence, timestamp }: ListedMessage): string {
  return `${sequence} ${timestamp}`;
}

export function isFiltered(filter: Filter): boolean {
  return Object.values(filter).some((value) => value !== undefined);
}

/** Whether the scan has looked where this sequence would be. */
export function covers({ view, cursor }: Scan, sequence: number): boolean {
  return view.side === "after"
    ? sequence > view.sequence && sequence <= (cursor ?? END)
    : sequence < view.sequence && sequence >= (cursor ?? 0);
}

function begin(view: View, edition: number, revision: string): Scan {
  const nothing = { messages: [], scanned: 0, outOfReach: 0, through: null, hasBehind: false };
  return { view, edition, revision, status: "scanning", cursor: view.sequence, ...nothing };
}

async function advance(scan: Scan, signal: AbortSignal): Promise<Scan> {
  const { path, filter, side, sequence } = scan.view;
  const query = { [side]: scan.cursor ?? sequence, limit: PAGE_MESSAGES - scan.messages.length };
  const address = withQuery(`${path}/messages`, { ...filter, ...query, max_body_bytes: PREVIEW_BYTES });
  const slice = await get<Data<"Messages">>(address, signal);
  const [cursor, behind] =
    side === "after" ? [slice.next_after, slice.previous_before] : [slice.previous_before, slice.next_after];
  const messages = side === "after" ? [...scan.messages, ...slice.messages] : [...slice.messages, ...scan.messages];
  return {
    ...scan,
    status: cursor === null || messages.length >= PAGE_MESSAGES ? "done" : "scanning",
    messages,
    scanned: scan.scanned + slice.scanned,
    outOfReach: slice.out_of_reach,
    through: scan.through ?? slice.through,
    cursor,
    hasBehind: scan.cursor === sequence ? behind !== null : scan.hasBehind,
  };
}

export interface Scanner {
  readonly scan: Scan;
  stop(): void;
  proceed(): void;
  restart(): void;
}

/** Every read is audited, so the page is read again only when `revision` says that the channel has changed. */
export function useScan(view: View, revision: string): Scanner {
  const [scan, setScan] = useState(begin(view, 0, revision));
  const running = useRef<AbortController>(undefined);
  const [isLive, changed] = [useSignal(live), useSignal(changes)];
  const address = JSON.stringify(view);

  /** Quietly, the old rows stay until all the new ones are there. */
  async function run(start: Scan, quietly: boolean): Promise<void> {
    running.current?.abort();
    running.current = new AbortController();
    const { signal } = running.current;
    let next: Scan = { ...start, status: "scanning", error: undefined };
    while (next.status === "scanning") {
      if (!quietly) setScan(next);
      next = await advance(next, signal).catch(
        (error): Scan => ({ ...(quietly && error instanceof NoAnswer ? scan : next), status: "failed", error }),
      );
      if (signal.aborted) return;
    }
    running.current = undefined;
    setScan(next);
  }

  const isCheap = scan.scanned <= MAX_REPEATED;
  const restart = (quietly: boolean): void => void run(begin(view, scan.edition + 1, revision), quietly);
  useEffect(() => {
    restart(isCheap && address === JSON.stringify(scan.view));
    return () => running.current?.abort();
  }, [address, changed]);

  const isBehind = scan.status === "failed" || (scan.status === "done" && scan.revision !== revision);
  const caughtUpAt = useRef(-REFRESH_MS);
  useEffect(() => {
    if (!isLive || !isCheap || !isBehind) return;
    const catchUp = (): void => {
      if (running.current) return;
      caughtUpAt.current = performance.now();
      void run(begin(view, scan.edition, revision), true);
    };
    const timer = setTimeout(catchUp, caughtUpAt.current + REFRESH_MS - performance.now());
    return () => clearTimeout(timer);
  });

  return {
    scan,
    stop() {
      running.current?.abort();
      running.current = undefined;
      setScan((old) => (old.status === "scanning" ? { ...old, status: "stopped" } : old));
    },
    proceed: () => void run(scan, false),
    restart: () => restart(false),
  };
}
