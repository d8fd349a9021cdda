// A member's contact with PostgreSQL, in either role: it reports the member, and keeps what it last learned.
import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { hostname } from "node:os";
import { type Clock, systemClock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import type { GroupStatus } from "../../broker/management/group.ts";
import { type Head, Journal } from "./journal.ts";
import type { PostgresSettings } from "./postgres.ts";
import { bytesIn } from "./snapshots.ts";

/** How the names of the subfolders begin that hold data which the journal may lack. */
export const SET_ASIDE = "set-aside-";
/** An outage is over once nothing has failed for this long. */
export const SETTLE_MS = 1000;

export interface MemberSettings extends PostgresSettings {
  readonly dataDir: string;
  readonly port: number | "off";
}

/** The system's clock with PostgreSQL's date, so that a takeover by a server whose date is wrong expires no message. */
export class GroupClock implements Clock {
  readonly elapsed = systemClock.elapsed;
  readonly after = systemClock.after;
  /** The date minus the elapsed time. */
  #offset = systemClock.now() - systemClock.elapsed();

  now(): number {
    return Math.floor(this.elapsed() + this.#offset);
  }

  /** PostgreSQL read `date` at some time since `askedAt`. The clock moves only as far as it must to agree. */
  note(date: number, askedAt: number): void {
    this.#offset = Math.min(Math.max(this.#offset, date - this.elapsed()), date - askedAt);
  }
}

export class Presence {
  readonly id = randomUUID();
  readonly settings: MemberSettings;
  readonly log: LogWriter;
  readonly journal: Journal;
  /** The database and the schema. */
  readonly group: string;
  /** As last seen. */
  head: Head | undefined;
  readonly #release: string;
  readonly #clock: GroupClock;
  #problem: string | undefined;
  #inTouchSince: number | undefined;

  constructor(settings: MemberSettings, release: string, clock: GroupClock, log: LogWriter) {
    this.settings = settings;
    this.log = log;
    this.journal = new Journal(settings);
    this.group = `${new URL(settings.postgresUrl).pathname.slice(1)}/${settings.postgresSchema}`;
    this.#release = release;
    this.#clock = clock;
  }

  /** How long PostgreSQL has been in reach with no failure. */
  get inTouchMs(): number {
    return this.#inTouchSince === undefined ? 0 : systemClock.elapsed() - this.#inTouchSince;
  }

  get status(): GroupStatus {
    const { head, group } = this;
    const holder = head?.isHeld && !this.#problem ? head.holder : null;
    const members = (this.#problem ? [] : (head?.members ?? [])).map(({ id, name, release, position }) => ({
      name,
      version: release,
      isSelf: id === this.id,
      role: id === holder ? "active" : position > 0 ? "standby" : "rebuilding",
      lag: id === holder ? 0 : Math.max((head as Head).position - position, 0),
    })) satisfies GroupStatus["members"];
    return {
      name: group,
      term: holder ? (head as Head).term : null,
      position: head?.position ?? null,
      journalBytes: head ? bytesIn(head) : null,
      members,
      setAside: this.setAside,
      problem: this.#problem ?? null,
    };
  }

  get setAside(): string[] {
    try {
      return readdirSync(this.settings.dataDir).filter((name) => name.startsWith(SET_ASIDE));
    } catch {
      // The folder has yet to be made, or its disk has failed, which the storage reports.
      return [];
    }
  }

  async survey(position: number, hasRoom = false): Promise<Head | undefined> {
    const askedAt = systemClock.elapsed();
    const name = `${hostname()}:${this.settings.port}`;
    this.head = await this.journal.survey({ id: this.id, name, release: this.#release, position, has_room: hasRoom });
    if (this.head) this.#clock.note(this.head.date, askedAt);
    this.#inTouchSince ??= systemClock.elapsed();
    if (this.#problem && this.inTouchMs > SETTLE_MS) {
      this.log.info("The journal works again");
      this.#problem = undefined;
    }
    return this.head;
  }

  /** Whether a member with room on its disk has the commits up to `position`, as last seen. */
  isRelievedAt(position: number): boolean {
    return this.head?.members.some((each) => each.has_room && each.position >= position) === true;
  }

  /** The same failure comes many times a second, and is logged once. */
  noteTrouble({ message }: Error): void {
    if (message !== this.#problem)
      this.log.error("Cannot follow or write the journal", { group: this.group, error: message });
    this.#problem = message;
    this.#inTouchSince = undefined;
  }
}
