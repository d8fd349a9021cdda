// A server in a group. It keeps its folder level with the journal, and takes the lease when that is free.
import { rm } from "node:fs/promises";
import { systemClock } from "../../broker/clock.ts";
import { pause, withTimeout } from "../../broker/primitives/timers.ts";
import { isDamage } from "../storage/damage/control.ts";
import { databaseFileIn, explainFailure } from "../storage/file/data-folder.ts";
import { holdsCommit } from "../storage/file/lineage.ts";
import { OldData } from "../storage/file/old-data.ts";
import { MIGRATIONS } from "../storage/file/schema.ts";
import { Sqlite } from "../storage/file/sqlite.ts";
import { StorageThread } from "../storage/thread.ts";
import { FORMAT, type Head } from "./journal.ts";
import { PostgresError } from "./postgres.ts";
import { type Presence, SET_ASIDE, SETTLE_MS } from "./presence.ts";
import type { FolderState } from "./replica.ts";
import { download, removeDraft, withDraft } from "./snapshots.ts";
import { STALL_MS, Term } from "./term.ts";

const POLL_MS = 100;
const RETRY_MS = 250;
const REPORT_EVERY_MS = 500;
/** A takeover that must upgrade the data, or write a snapshot, is given up if it is slower than this. */
const SLOWEST_BYTES_PER_MS = 500;
/** The SQLSTATEs of a wrong login, an unknown database and a missing right. At a start, waiting mends none of them. */
const MISCONFIGURED = /^(28|3D|42501)/;

/** Takes what was found out of `explainFailure`'s words, whose advice is for a single server. */
const DAMAGE = /.*it is damaged \((.*?)\); it was left/;

/** Only the operator can mend this, so the server stops. */
class Misfit extends Error {}

export async function requireSessions(): Promise<void> {
  await Sqlite.using(":memory:", (sqlite) => sqlite.apply(new Uint8Array(0))).catch((cause: unknown) => {
    const advice = "use the stompgate binary, Bun, Deno, or Node 22.13 or later";
    throw new Error(`STOMPGATE_POSTGRES_URL needs SQLite's sessions, which this runtime lacks: ${advice}`, { cause });
  });
}

export class Member {
  readonly #presence: Presence;
  readonly #file: string;
  #thread: StorageThread | undefined;
  #term: Term | undefined;
  /** What is wrong with the folder, until it has been rebuilt. */
  #damage: string | undefined;
  /** Whether the journal was last seen to have all that the folder has. */
  #isCovered = false;
  #levelAt = Number.NEGATIVE_INFINITY;
  #hasJoined = false;
  #isStopping = false;

  constructor(presence: Presence) {
    this.#presence = presence;
    this.#file = databaseFileIn(presence.settings.dataDir);
  }

  /** Whether it has lately applied all that the journal held, and so could take over at once. */
  get isLevel(): boolean {
    return systemClock.elapsed() - this.#levelAt < this.#presence.settings.leaseSeconds * 1000;
  }

  /** Stands by until this member is active, or is stopped. Throws if it can never be part of the group. */
  async lead(): Promise<Term | undefined> {
    while (!this.#isStopping) {
      try {
        const term = await this.#step();
        if (term) return term;
      } catch (error) {
        const cause = this.#term?.reason ?? (error as Error);
        if (error instanceof PostgresError && !this.#hasJoined && MISCONFIGURED.test(error.code))
          throw new Error(`cannot use STOMPGATE_POSTGRES_URL: ${error.message}`);
        if (error instanceof Misfit) throw error;
        if (!this.#isStopping) await this.standDown(cause);
      }
    }
    return undefined;
  }

  /** Gives up the lease, if this member has it. No client may be served any more. */
  async standDown(cause: Error): Promise<void> {
    const isOurs = !cause.message.startsWith("PostgreSQL");
    const damage = isOurs && (DAMAGE.exec(explainFailure(cause))?.[1] ?? (isDamage(cause) && cause.message));
    if (damage) this.#damage = damage;
    const isOfDisk = isOurs && /disk/.test(cause.message);
    const problem = damage ? `it is damaged (${damage})` : isOfDisk && cause.message;
    this.#presence.noteTrouble(problem ? new Error(`${this.#file}: ${problem}`) : cause);
    if (isOurs || this.#term) await this.#closeFolder();
    await pause(systemClock, RETRY_MS);
  }

  /** Gives up the lease too, and makes `lead` return. */
  async close(): Promise<void> {
    const { journal, id, head } = this.#presence;
    this.#isStopping = true;
    await this.#closeFolder();
    if (head) await journal.leave(id).catch(() => {});
    journal.close();
  }

  /** For a restore: makes this folder, which is in no group, the group's data. */
  async overrule(mayReplace: boolean): Promise<void> {
    const { journal, group } = this.#presence;
    const thread = await this.#openFolder();
    if (!(await this.#presence.survey(0))) await journal.create(true);
    const head = (await this.#presence.survey(0)) as Head;
    this.#refuseNewer({ ...head, version: 0 });
    if (head.snapshot && !mayReplace) throw new Error(`the group ${group} has data; add --replace to replace it`);
    if (!(await this.#takeOver(thread, head, await thread.replica("state"))))
      throw new Error(`the group ${group} has an active server; stop all its servers first`);
  }

  async #step(): Promise<Term | undefined> {
    const thread = this.#damage ? undefined : await this.#openFolder();
    const folder = await thread?.replica("state");
    const head = await this.#presence.survey(folder?.last?.position ?? 0, folder?.hasRoom);
    this.#refuseMisfit(head, folder);
    if (!head) await this.#presence.journal.create(folder?.hasData === true);
    else if (!this.#hasJoined) await this.#greet();
    else if (!thread || !folder) await this.#rebuild(head, folder);
    else if (!head.snapshot) return this.#wait(thread, head, folder, folder.hasData || !head.awaits_data);
    else if (folder.version >= head.version && (await thread.replica("holds", { ...head, term: head.last_term }))) {
      this.#isCovered = folder.last?.position === head.position;
      this.#levelAt = systemClock.elapsed();
      return this.#wait(thread, head, folder, true);
    } else await this.#follow(thread, head, folder);
    return undefined;
  }

  /** `folder` is undefined if it is damaged. */
  #refuseMisfit(head: Head | undefined, folder: FolderState | undefined): void {
    const { group } = this.#presence;
    const refuse = (problem: string): never => {
      throw new Misfit(`cannot use ${this.#file}: ${problem}`);
    };
    if (head) this.#refuseNewer(head);
    if (!folder && !head?.snapshot) refuse(explainFailure(this.#damage));
    if (folder?.last && !head)
      refuse(
        `it belongs to a group, but there is no journal in ${group}. Check STOMPGATE_POSTGRES_URL and STOMPGATE_POSTGRES_SCHEMA. To begin a new group with this data, first run stompgate leave-group`,
      );
    if (folder?.last ? folder.last.groupId !== head?.group_id : folder?.hasData && head?.snapshot)
      refuse(
        `it holds other data than the journal in ${group}. Check STOMPGATE_POSTGRES_URL and STOMPGATE_POSTGRES_SCHEMA, or give this server an empty folder. To replace the group's data with this folder's, stop the group and run stompgate restore ${this.#file} --replace --data-dir <an empty folder>`,
      );
  }

  #refuseNewer({ format, version }: Head): void {
    if (format <= FORMAT && version <= MIGRATIONS.length) return;
    throw new Misfit(
      `a newer release has upgraded the group ${this.#presence.group} (data version ${version}, journal format ${format}; this one reads up to ${MIGRATIONS.length} and ${FORMAT}), so upgrade Stompgate`,
    );
  }

  async #greet(): Promise<void> {
    const { journal, log, group } = this.#presence;
    const { hasNoReplica, skipsSync } = (await journal.weaknesses()) ?? {};
    const risk = "so receipted messages may be lost with its machine";
    if (hasNoReplica) log.warn(`PostgreSQL has no synchronous replica, ${risk}`, { group });
    if (skipsSync) log.warn(`PostgreSQL runs with fsync off, ${risk}`, { group });
    this.#hasJoined = true;
  }

  /** The folder has all that the journal has, and perhaps more. The member that has the most goes first. */
  async #wait(thread: StorageThread, head: Head, folder: FolderState, mayLead: boolean): Promise<Term | undefined> {
    const { id, inTouchMs, settings } = this.#presence;
    // After an outage every member gets time to report. The last holder may be waiting out a dead connection.
    const isHolderHeard = head.members.some((member) => member.id === head.holder);
    const hasSettled = inTouchMs > (isHolderHeard ? SETTLE_MS : settings.leaseSeconds * 1000 + RETRY_MS);
    const isFree = head.term === null || (hasSettled && (!head.isHeld || head.holder === id));
    const own = folder.last?.position ?? 0;
    const isOutrun = head.members.some(({ position }) => position > own);
    const yields = folder.isFull && head.snapshot && this.#presence.isRelievedAt(own);
    if (mayLead && isFree && !isOutrun && !yields) return this.#takeOver(thread, head, folder);
    // The file shrinks a step at a time, at each of these calls.
    await thread.replica("apply", []);
    await pause(systemClock, POLL_MS);
    return undefined;
  }

  async #takeOver(thread: StorageThread, head: Head, folder: FolderState): Promise<Term | undefined> {
    const { log, group } = this.#presence;
    const term = new Term(this.#presence, thread);
    if (this.#isStopping) return undefined;
    this.#term = term;
    if (!(await term.claim(head, folder))) this.#term = undefined;
    if (!this.#term) return undefined;
    log.info("Took the lease", { group, term: term.id, position: head.position });
    const missing = (folder.last?.position ?? 0) - head.position;
    if (!head.snapshot) log.info("Seeding the journal from this folder", { group, bytes: folder.liveBytes });
    else if (missing > 0) log.warn("PostgreSQL has lost commits, which this server puts back", { commits: missing });
    else if (head.version < MIGRATIONS.length) log.info("Upgrading the group's data", { version: MIGRATIONS.length });
    this.#isCovered = false;
    const tooSlow = (): Error => new Error("its disk is too slow to take over");
    const patienceMs = 10 * STALL_MS + folder.liveBytes / SLOWEST_BYTES_PER_MS;
    await withTimeout(systemClock, patienceMs, term.open(head, folder), tooSlow).catch((error: Error) => {
      // Such as a full disk. To try again and again would keep the other members from taking over.
      const isLasting = !term.reason && !(error instanceof PostgresError) && !isDamage(error);
      throw isLasting ? new Misfit(`cannot use ${this.#file}: ${error.message}`) : error;
    });
    return term;
  }

  async #follow(thread: StorageThread, head: Head, folder: FolderState): Promise<void> {
    const { last, version } = folder;
    const entries = last ? await this.#presence.journal.read("entries", last.position) : [];
    this.#isCovered = entries.length > 0 && entries[0]?.previous === last?.term;
    if (!this.#isCovered || version !== head.version) return this.#rebuild(head, folder);
    await thread.replica(
      "apply",
      entries.map(({ bytes }) => new Uint8Array(bytes).buffer),
    );
    if ((entries.at(-1)?.position ?? 0) < head.position) return;
    this.#levelAt = systemClock.elapsed();
    // Many commits at once cost far less than one at a time.
    if (head.isHeld) await pause(systemClock, POLL_MS);
  }

  /** Replaces the folder's data with the snapshot. The old data is deleted only if the journal is known to have it. */
  async #rebuild(head: Head, folder: FolderState | undefined): Promise<void> {
    const { journal, log, settings } = this.#presence;
    const [snapshot, old] = [head.snapshot as string, new OldData(settings.dataDir, true)];
    const cause = this.#damage ?? (folder?.last ? "it cannot follow the journal from where it is" : "it is empty");
    let reportAt = 0;
    const report = async (bytes: number): Promise<void> => {
      if (systemClock.elapsed() < reportAt) return;
      reportAt = systemClock.elapsed() + REPORT_EVERY_MS;
      log.info("Rebuilding the data folder from the snapshot", { bytes, cause });
      await this.#presence.survey(0);
    };
    await withDraft(settings.dataDir, async (draft) => {
      await download(journal, snapshot, draft, report);
      const last = folder?.last;
      const isCovered = this.#isCovered || (last && (await Sqlite.using(draft, (sqlite) => holdsCommit(sqlite, last))));
      // Of damaged copies of the journal's own data, one is enough to look into.
      const isKept = folder ? last && !isCovered : !isCovered || this.#presence.setAside.length === 0;
      await this.#closeFolder();
      await old.claim();
      const aside = old.replaceWith(draft, isKept ? SET_ASIDE : undefined);
      if (aside && isKept)
        log.error("The folder's old data has been set aside", {
          folder: aside,
          cause: this.#damage ?? "it holds commits that the journal lacks",
        });
      else if (aside) await rm(aside, { recursive: true });
    }).finally(() => old.release());
    this.#damage = undefined;
    log.info("Rebuilt the data folder", { position: head.snapshot_position });
  }

  async #openFolder(): Promise<StorageThread> {
    const { settings, log } = this.#presence;
    if (this.#thread) return this.#thread;
    const thread = await StorageThread.open(settings.dataDir, (...report) => log.info(...report), true).catch(
      (error: Error) => Promise.reject(DAMAGE.test(error.message) ? error : new Misfit(error.message)),
    );
    this.#thread = thread;
    await removeDraft(settings.dataDir);
    return thread;
  }

  async #closeFolder(): Promise<void> {
    await (this.#term?.release() ?? this.#thread?.close())?.catch(() => {});
    this.#term = this.#thread = undefined;
  }
}
