// One holding of the lease, from the claim until the server steps down or hands over.
import { randomUUID } from "node:crypto";
import { type Cancel, systemClock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import { pause, withTimeout } from "../../broker/primitives/timers.ts";
import { isDamage } from "../storage/damage/control.ts";
import type { GroupCommit } from "../storage/file/lineage.ts";
import { MIGRATIONS } from "../storage/file/schema.ts";
import { type Batch, type CommitResult, type Storage, StorageLost } from "../storage/storage.ts";
import { buffersOf, type StorageThread } from "../storage/thread.ts";
import { type Head, Journal } from "./journal.ts";
import type { Presence } from "./presence.ts";
import { type FolderState, TOO_LARGE } from "./replica.ts";
import { upkeepOf, upload } from "./snapshots.ts";

const RENEW_EVERY_MS = 250;
/** The holder steps down when this share of the lease has passed, which leaves it time to tell its clients. */
const USABLE_SHARE = 0.9;
const RETRY_UPKEEP_MS = 5000;
/** Commits that outrun a snapshot are slowed, or nothing would bound the journal's size. */
const BRAKE = { bytesPerMs: 10_000, longestMs: 100 };
/** A disk that holds up the storage thread for this long is taken for dead. */
export const STALL_MS = 30_000;
/** No other server would fare better, so the commit is only refused, as on a full disk, and events go on. */
const DISK_FULL = "(SQLSTATE 53100)";

export class Term {
  readonly id = randomUUID();
  /** For the broker. A failure of it ends the term, since the journal may have taken what the folder has not. */
  readonly storage: Storage;
  /** Called as the term ends, before any call of `storage` is refused. */
  onEnd: (() => void) | undefined;
  reason: Error | undefined;
  readonly #ended = defer<Error>();
  readonly #presence: Presence;
  readonly #thread: StorageThread;
  /** The last commit that the journal is known to have taken. */
  #position = 0;
  /** The folder's last commit at the claim. It is a later one if the journal has lost commits. */
  #held = 0;
  /** Present once the folder is level with the journal. */
  #folder: FolderState | undefined;
  #isAsking = false;
  #upkeep: Promise<void> | undefined;
  #other: Journal | undefined;
  #isOverrun = false;
  #retryAt = 0;
  #endsAt = 0;
  #cancelEnd: Cancel | undefined;

  constructor(presence: Presence, thread: StorageThread) {
    this.#presence = presence;
    this.#thread = thread;
    this.storage = {
      name: thread.name,
      commit: (batch) =>
        this.#use(
          () => this.#commit(batch),
          ({ message }) => message !== TOO_LARGE && !message.endsWith(DISK_FULL),
        ),
      recover: (now) => this.#use(() => thread.recover(now)),
      ask: (query, ...details) =>
        this.#use(async () => {
          const answer = await thread.ask(query, ...details);
          const [finding] = (answer as { findings?: string[] } | undefined)?.findings ?? [];
          if (finding) throw new Error(finding);
          return answer;
        }, isDamage),
      close: async () => {},
    };
  }

  get ended(): Promise<Error> {
    return this.#ended.promise;
  }

  /** False once another server may be active. A process that was frozen reads its sockets before its timers ring. */
  get hasLease(): boolean {
    return systemClock.elapsed() < this.#endsAt;
  }

  /** Returns false if another member was quicker. */
  async claim(head: Head, { last }: FolderState): Promise<boolean> {
    const askedAt = systemClock.elapsed();
    if (!(await this.#presence.journal.claim(head, this.id, this.#presence.id))) return false;
    this.#position = head.position;
    this.#held = last?.position ?? 0;
    this.#extendFrom(askedAt);
    void this.#keepRenewing();
    return true;
  }

  /** Makes `storage` ready. A folder that is not just what the journal holds is first written to it as a snapshot. */
  async open(head: Head, { last, liveBytes }: FolderState): Promise<void> {
    const { obsolete } = upkeepOf(head, liveBytes);
    // What earlier terms have left may be all that makes PostgreSQL full.
    if (obsolete.length > 0) await this.#aside((journal) => journal.drop(obsolete)).catch(() => {});
    await this.#thread.replica("lead", this.#presence.settings, this.id, head.group_id);
    await this.#thread.replica("appendTo", head.generation);
    if (last?.position !== head.position || head.version !== MIGRATIONS.length) {
      const commit = { term: this.id, groupId: head.group_id, position: Math.max(this.#held, head.position) + 1 };
      await this.#snapshot(head.generation + 1, commit);
      await this.#thread.replica("note", commit);
    }
    this.#folder = await this.#thread.replica("state");
  }

  end(reason: Error): void {
    if (this.reason) return;
    this.reason = reason;
    this.#cancelEnd?.();
    this.#other?.close();
    this.onEnd?.();
    this.#ended.resolve(reason);
  }

  /** Call once no client is served. If the lease cannot be given up, it runs out. */
  async release(): Promise<void> {
    this.end(new Error("the server is stopping"));
    await this.#presence.journal.release({ term: this.id, position: this.#position }).catch(() => {});
    await this.#thread.close().finally(() => this.#upkeep);
  }

  async #use<T>(call: () => Promise<T>, endsTerm = (_: Error) => true): Promise<T> {
    try {
      if (!this.reason) return await call();
    } catch (error) {
      if (!endsTerm(error as Error)) throw error;
      this.end(error as Error);
    }
    throw new StorageLost("the server has stepped down");
  }

  async #commit(batch: Batch): Promise<CommitResult> {
    const bytes = this.#isOverrun ? buffersOf(batch).reduce((total, { byteLength }) => total + byteLength, 0) : 0;
    if (bytes > BRAKE.bytesPerMs) await pause(systemClock, Math.min(bytes / BRAKE.bytesPerMs, BRAKE.longestMs));
    return this.#thread.commit(batch);
  }

  #extendFrom(askedAt: number): void {
    if (this.reason) return;
    const leaseMs = this.#presence.settings.leaseSeconds * 1000;
    this.#endsAt = askedAt + leaseMs;
    this.#cancelEnd?.();
    this.#cancelEnd = systemClock.after(askedAt + USABLE_SHARE * leaseMs - systemClock.elapsed(), () =>
      this.end(new Error("the lease could not be renewed in time")),
    );
  }

  async #keepRenewing(): Promise<void> {
    for (; !this.reason; await pause(systemClock, RENEW_EVERY_MS)) {
      await this.#renew().catch((error: Error) => this.reason ?? this.#presence.noteTrouble(error));
    }
  }

  async #renew(): Promise<void> {
    const askedAt = systemClock.elapsed();
    if (this.#folder && !this.#isAsking) this.#askFolder().catch((error: Error) => this.end(error));
    if (!(await this.#presence.journal.renew({ term: this.id, position: this.#position })))
      return this.end(new Error("the journal has another writer, or has lost commits"));
    this.#extendFrom(askedAt);
    const folder = this.#upkeep ? undefined : this.#folder;
    const earlier = this.#presence.head?.position ?? 0;
    const head = await this.#presence.survey(Math.max(this.#position, this.#held));
    this.#isOverrun = !folder && !!head && upkeepOf(head, this.#folder?.liveBytes ?? 0).isOverrun;
    if (!folder || head?.term !== this.id || this.reason) return;
    if (folder.isFull && this.#presence.isRelievedAt(earlier)) return this.end(new Error("the disk is nearly full"));
    this.#upkeep = this.#keepUp(head, folder).finally(() => {
      this.#upkeep = undefined;
    });
  }

  /** A long commit must not cost the lease, so no renewal waits for this. */
  async #askFolder(): Promise<void> {
    this.#isAsking = true;
    const tooLate = (): Error => new Error(`the disk has not answered for ${STALL_MS / 1000} s`);
    const patienceMs = STALL_MS + this.#presence.settings.leaseSeconds * 1000;
    this.#folder = await withTimeout(systemClock, patienceMs, this.#thread.replica("state"), tooLate);
    this.#position = this.#folder.last?.position ?? 0;
    this.#isAsking = false;
  }

  async #keepUp(head: Head, { liveBytes }: FolderState): Promise<void> {
    const { obsolete, isSnapshotDue } = upkeepOf(head, liveBytes);
    if (this.#retryAt > systemClock.elapsed()) return;
    try {
      if (obsolete.length > 0) await this.#aside((journal) => journal.drop(obsolete));
      if (isSnapshotDue) await this.#snapshot(head.generation + 1);
    } catch (error) {
      if (isDamage(error)) this.end(error as Error);
      if (!this.reason)
        this.#presence.log.error("The journal cannot be shortened", { error: (error as Error).message });
      this.#retryAt = systemClock.elapsed() + RETRY_UPKEEP_MS;
    }
  }

  async #snapshot(generation: number, commit?: GroupCommit): Promise<void> {
    const { journal, settings, log } = this.#presence;
    const [table, last] = await this.#aside(async (other) => {
      const table = await other.prepare(generation);
      // The copy begins after this call, so it holds every commit in the older tables.
      await this.#thread.replica("appendTo", generation);
      return [table, await upload(other, table, this.#thread, settings.dataDir, commit)] as const;
    });
    // After an unknown outcome, upkeep could not tell whether the table is in force. So any failure ends the term.
    await this.#use(async () => {
      if (!(await journal.adopt(table, generation, MIGRATIONS.length, this.id, last)))
        throw new Error("the journal has another writer");
    });
    log.info("Wrote a snapshot", { position: last.position });
  }

  /** Slow work has a connection of its own, so that it holds up no renewal. */
  #aside<T>(work: (journal: Journal) => Promise<T>): Promise<T> {
    const journal = new Journal(this.#presence.settings);
    this.#other = journal;
    return work(journal).finally(() => journal.close());
  }
}
