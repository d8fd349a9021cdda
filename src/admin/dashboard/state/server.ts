// The overview, which every page shares. Asking for it each second is also how a lost server is noticed.
import { includes, type Role } from "../../../access/policy/roles.ts";
import type { OperatorFeature } from "../../../broker/capabilities.ts";
import { credentials, type Data, get, isRefusal, reasonOf } from "../api/client.ts";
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
  readonly needsSignIn?: boolean;
  /** The server has said that it takes no login, so the sign-in asks for no name. */
  readonly takesOnlyToken?: boolean;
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

/** Whether the operator has the role in this virtual host or, with none, in any. The server has the last word. */
export function may(role: Role, vhost?: string): boolean {
  const { role: everywhere, vhosts = [] } = server.value.overview?.operator ?? {};
  return (
    includes(everywhere, role) || vhosts.some((each) => each.name === (vhost ?? each.name) && includes(each.role, role))
  );
}

/** The host that a form begins with: the default one, if the operator has the role there. */
export function usualHost(role: Role): string {
  const limited = server.value.overview?.operator.vhosts.find((each) => includes(each.role, role));
  return may(role, "/") ? "/" : (limited?.name ?? "/");
}

/** By the server's clock, which need not agree with the browser's. */
export function secondsSince(time: string): number {
  return (Date.parse(server.value.overview?.now ?? time) - Date.parse(time)) / 1000;
}

function noteFailure(error: unknown): ServerState {
  // With credentials, a 403 here means that the login has lost its last role.
  if (isRefusal(error, 401) || (isRefusal(error, 403) && credentials.get())) {
    const problem = credentials.get() ? reasonOf(error) : undefined;
    credentials.forget();
    return { needsSignIn: true, problem, takesOnlyToken: /^Send STOMPGATE_ADMIN_TOKEN/.test(reasonOf(error)) };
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
  const { problem, needsSignIn } = server.value;
  live.set(!problem && !needsSignIn && !document.hidden);
  if (!needsSignIn && !document.hidden) timer = setTimeout(watchServer, REFRESH_MS);
}

function watchAgain(): void {
  if (!server.value.needsSignIn) void watchServer();
}

changes.subscribe(watchAgain);
document.addEventListener("visibilitychange", watchAgain);
