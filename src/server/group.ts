// A server in a group. Its admin port is open throughout; the broker and the clients' ports last for one term each.
import { defer } from "../broker/confirmation.ts";
import { pause } from "../broker/primitives/timers.ts";
import { Member, requireSessions } from "../embedded/journal/member.ts";
import { GroupClock, type MemberSettings, Presence } from "../embedded/journal/presence.ts";
import type { Term } from "../embedded/journal/term.ts";
import { Database } from "../embedded/storage/database.ts";
import { IN_MEMORY } from "../embedded/storage/file/data-folder.ts";
import type { Admit, Connection } from "../session/connection.ts";
import { type BackEnd, openBackEnd } from "./back-end.ts";
import { makeServices, openClientPorts, stopServing } from "./client-services.ts";
import { closeFoundation, type Declared, type Foundation, type LaunchOptions, openFoundation } from "./foundation.ts";
import { checkHostNames } from "./host-names.ts";
import { refuseOpenDoor, reloader, type Server, useDeclared } from "./launch.ts";
import { type Management, makeManagement, openAdminPort } from "./management.ts";
import type { Settings } from "./settings.ts";
import { VERSION } from "./version.ts";

/** How long clients that are slow to leave can hold up the next server. */
const FAREWELL_MS = 200;
/** And how much longer they can hold up this one. */
const LAST_WORDS_MS = 5000;

export type Running = Pick<Server, "monitor" | "lost" | "reload" | "close">;
export type Announce = (state: "ready" | "standing by", server: Foundation) => void;

/** Resolves once the server stands by. `lost` resolves if the group refuses it. */
export async function joinGroup(settings: Settings, options: LaunchOptions, announce: Announce): Promise<Running> {
  await requireSessions();
  const clock = new GroupClock();
  const foundation = await openFoundation(settings, { ...options, clock });
  const { monitor, access, descriptors } = foundation;
  const presence = new Presence(settings as MemberSettings, VERSION, clock, monitor.log);
  const member = new Member(presence);
  const view = { status: () => presence.status, isLevel: () => member.isLevel };
  const lost = defer<Error>();
  let declared: Declared = { queueRules: foundation.queueRules, definitions: foundation.definitions };
  /** The parts for the present term, and the same once their ports are open. */
  let [parts, active]: (Management | undefined)[] = [];
  let stop: (() => void) | undefined;
  let serving: Promise<void> | undefined;
  let isStopping = false;

  refuseOpenDoor(settings, access);
  const empty = await openBackEnd({ ...foundation, storage: await Database.open(IN_MEMORY) });
  const standby = makeManagement(makeServices(empty), { ...view, isActive: false });
  await openAdminPort({ ...standby, admin: (...request) => (active ?? standby).admin(...request) });
  descriptors.start();

  /** Serves clients until the term ends, or the server is stopped. */
  async function serve(term: Term): Promise<void> {
    const over = defer();
    const atOpening = declared;
    let backEnd: BackEnd | undefined;
    stop = over.resolve;
    term.onEnd = () => {
      active = undefined;
      // Closed at once, so that the broker does not try to start its storage again.
      void backEnd?.broker.close();
      over.resolve();
    };
    try {
      backEnd = await openBackEnd({ ...foundation, ...atOpening, storage: term.storage });
      await checkHostNames(backEnd.broker, settings.defaultVhost, declared.definitions, monitor.log);
      const services = makeServices({ ...backEnd, lost: term.ended });
      parts = makeManagement({ ...services, admit: whileLeased(services.admit, term) }, { ...view, isActive: true });
      // A reload may have come while the back end was opening.
      if (declared !== atOpening) useDeclared(parts, declared);
      await openClientPorts(parts);
      if (term.reason) return;
      active = parts;
      if (settings.adminPort !== "off") parts.history.start();
      announce("ready", parts);
      await over.promise;
    } catch (error) {
      if (!term.reason) throw error;
    } finally {
      parts?.history.stop();
      const stopped = parts && Promise.all([parts.listeners.close("grpc"), stopServing(parts)]);
      await pause(clock, FAREWELL_MS, stopped);
      // A client may be waiting for a commit that PostgreSQL will never answer.
      if (term.reason) for (const slot of parts?.sessions.slots ?? []) slot.destroy();
      await backEnd?.broker.close();
      await Promise.all([term.release(), stopped && pause(clock, LAST_WORDS_MS, stopped)]);
      parts = undefined;
    }
  }

  async function takeTurns(): Promise<void> {
    while (!isStopping) {
      announce("standing by", foundation);
      const term = await member.lead();
      if (!term || isStopping) return;
      serving = serve(term);
      await serving;
      if (isStopping) return;
      monitor.log.warn("Stepped down", { cause: (term.reason as Error).message });
      await member.standDown(term.reason as Error);
    }
  }
  takeTurns().catch(lost.resolve);

  return {
    monitor,
    lost: lost.promise,
    reload: reloader(foundation, (fresh) => {
      declared = fresh;
      useDeclared(standby, fresh);
      if (parts) useDeclared(parts, fresh);
    }),
    async close() {
      isStopping = true;
      stop?.();
      await serving?.catch(() => {});
      await Promise.all([member.close(), empty.broker.close()]);
      await closeFoundation(foundation);
    },
  };
}

/** Lets nothing be written to a client once the lease has run out, so that a deposed server gives no RECEIPT. */
function whileLeased(admit: Admit, term: Term): Admit {
  const guarded = (connection: Connection): Connection => {
    const { transport, remote, certificate, readable, framing } = connection;
    const writer = connection.writable.getWriter();
    const writable = new WritableStream<Uint8Array>({
      write: (chunk) => (term.hasLease ? writer.write(chunk) : Promise.reject(new Error("the lease has run out"))),
      close: () => writer.close(),
    });
    return {
      transport,
      remote,
      certificate,
      readable,
      writable,
      ...(framing && { framing }),
      destroy: () => connection.destroy(),
    };
  };
  return (destroy, host) => {
    const slot = admit(destroy, host);
    const start = slot.start.bind(slot);
    return Object.assign(slot, { start: (connection: Connection) => start(guarded(connection)) });
  };
}
