// The overview, which every page shares. Asking for it each second is also how a lost server is noticed.
import type { OperatorFeature } from "../../../broker/capabilities.ts";
import { type Data, get, isRefusal, reasonOf, token } from "../api/client.ts";
import { Signal } from "./signal.ts";

export type Overview = Data<"Overview">;

const REFRESH_MS = 1000;
/** With the pause between rounds, a silence shows within 4 s. The server waits 2 s at most for its back end. */
const PATIENCE_MS = 3000;
/** After this many rounds with no answer, whatever else waits for the server gives up. */
const SILENT_ROUNDS = 2;

interface ServerState {
  readonly overview?: Overview;
  /** Why the latest round failed. */
  readonly problem?: string;
  readonly needsToken?: boolean;
}

export const server = new Signal<ServerState>({});
/** Whether it is worth asking for anything else: the page is in view and the server answers. */
export const live = new Signal(false);
/** Counts the operator's actions, after each of which a page reads again. */
export const changes = new Signal(0);

let silence = new AbortController();
let failedRounds = 0;
let latestRound = 0;
let timer: number | undefined;

export function untilSilence(): AbortSignal {
  return silence.signal;
}

export function offers(feature: OperatorFeature): boolean {
  return server.value.overview?.lacks.includes(feature) === false;
}

/** By the server's clock, which need not agree with the browser's. */
export function secondsSince(time: string): number {
  return (Date.parse(server.value.overview?.now ?? time) - Date.parse(time)) / 1000;
}

function noteFailure(error: unknown): ServerState {
  if (isRefusal(error, 401)) {
    token.forget();
    return { needsToken: true };
  }
  if (++failedRounds >= SILENT_ROUNDS) {
    silence.abort();
    silence = new AbortController();
  }
  return { overview: server.value.overview, problem: reasonOf(error) };
}

/** The next round starts only when this one has ended. */
export async function watchServer(): Promise<void> {
  clearTimeout(timer);
  const round = ++latestRound;
  try {
    const overview = await get<Overview>("overview", undefined, PATIENCE_MS);
    if (round !== latestRound) return;
    failedRounds = 0;
    server.set({ overview });
  } catch (error) {
    if (round !== latestRound) return;
    server.set(noteFailure(error));
  }
  const { problem, needsToken } = server.value;
  live.set(!problem && !needsToken && !document.hidden);
  if (!needsToken && !document.hidden) timer = setTimeout(watchServer, REFRESH_MS);
}

function watchAgain(): void {
  if (!server.value.needsToken) void watchServer();
}

changes.subscribe(watchAgain);
document.addEventListener("visibilitychange", watchAgain);
