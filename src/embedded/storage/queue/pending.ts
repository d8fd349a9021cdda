// An event for a thousand queues would dirty a page at the end of each. So where those queues have a backlog and no
// consumer, the event is committed once, as a row of `pending` that lists its places, and its entries are written
// later, many events at a time. A queue's counts and sequences include its pending entries, which are always its last.
// Whatever uses a queue's row, other than to add one more such event, first writes them: see `ChannelRows`.
import type { ChannelRow } from "../channel-rows.ts";
import type { Sqlite } from "../file/sqlite.ts";

/** A commit that adds to fewer queues than this writes their entries at once. */
export const MANY_QUEUES = 32;
/** An entry is written at the latest when this many more have become pending. That bounds memory, and `write`. */
const MAX_AGE = 2 ** 18;
/** Old entries are written this many to a commit, or twice as many as the commit has added. */
const SLICE_ENTRIES = 8192;

const INSERT = "INTO entries (channel, delayed, sequence, record, size, stored_at, shared)";
const WRITE = `INSERT OR FAIL ${INSERT} SELECT ?, 0, ? + key, record, size, stored_at, 1
  FROM json_each(?) CROSS JOIN pending ON record = value`;
/** A row lists a queue until the last of its entries is written. `pending_from` says whether this queue's is. */
export const PENDING_ENTRIES = `SELECT channels.id AS channel, 0, value ->> 1 AS sequence, record, size, stored_at, 1
  FROM pending, json_each(iif(json_valid(places), places, '[]')) CROSS JOIN channels
  ON channels.id = value ->> 0 AND pending_from BETWEEN 1 AND record`;
/** The records that have an entry, written or pending. A shared record is listed more than once. */
export const PLACED_RECORDS = "SELECT record AS id FROM entries UNION ALL SELECT record FROM pending";
export const WRITE_ALL = `INSERT OR IGNORE ${INSERT} ${PENDING_ENTRIES}; DELETE FROM pending; UPDATE channels SET pending_from = 0`;

export interface NewEvent {
  readonly size: number;
  readonly places: [ChannelRow, sequence: number][];
}

interface PendingEvent {
  readonly record: number;
  /** How many entries had become pending before this event's. */
  readonly position: number;
  /** How many of its entries are still pending. */
  left: number;
}

interface PendingRun {
  readonly firstSequence: number;
  readonly events: PendingEvent[];
}

/** A rollback does not undo changes to this object, so it must be replaced after a failed transaction. */
export class PendingEntries {
  readonly #sqlite: Sqlite;
  #loaded: Map<number, PendingRun> | undefined;
  #position = 0;

  constructor(sqlite: Sqlite) {
    this.#sqlite = sqlite;
  }

  /** Commits events, by their records, and returns the ids of the queues whose entries should now be written. */
  add(events: ReadonlyMap<number, NewEvent>, timestamp: number): number[] {
    const runs = this.#runs;
    const before = this.#position;
    for (const [record, { size, places }] of events) {
      const ids = places.map(([{ id }, sequence]): [number, number] => [id, sequence]);
      this.#sqlite.run("INSERT INTO pending VALUES (?, ?, ?, ?)", record, size, timestamp, JSON.stringify(ids));
      this.#note(runs, record, ids);
      for (const [queue] of places) queue.pendingFrom ||= record;
    }
    const due: number[] = [];
    let room = Math.max(SLICE_ENTRIES, 2 * (this.#position - before));
    for (const [id, { events }] of runs) {
      if (room <= 0 || this.#position - (events[0] as PendingEvent).position <= MAX_AGE) break;
      room -= events.length;
      due.push(id);
    }
    return due;
  }

  countIn({ id, pendingFrom }: ChannelRow): number {
    return pendingFrom && (this.#runs.get(id)?.events.length ?? 0);
  }

  write(queue: ChannelRow): void {
    for (const event of this.#insert(queue))
      if (--event.left === 0) this.#sqlite.run("DELETE FROM pending WHERE record = ?", event.record);
    this.#runs.delete(queue.id);
    queue.pendingFrom = 0;
  }

  /** For a query, which must change nothing: the queue has all its entries while `read` runs. */
  showing<T>(queue: ChannelRow | undefined, read: () => T): T {
    if (!queue?.pendingFrom) return read();
    return this.#sqlite.undoing(() => {
      this.#insert(queue);
      return read();
    });
  }

  #insert({ id }: ChannelRow): readonly PendingEvent[] {
    const { firstSequence = 0, events = [] } = this.#runs.get(id) ?? {};
    this.#sqlite.run(WRITE, id, firstSequence, JSON.stringify(events.map(({ record }) => record)));
    return events;
  }

  /** By queue, the one with the oldest pending entry first. */
  get #runs(): Map<number, PendingRun> {
    if (this.#loaded) return this.#loaded;
    const runs = new Map<number, PendingRun>();
    const sql = `SELECT record, json_group_array(json_array(channel, sequence)) AS places FROM (${PENDING_ENTRIES})
      GROUP BY record ORDER BY record`;
    for (const { record, places } of this.#sqlite.all<{ record: number; places: string }>(sql))
      this.#note(runs, record, JSON.parse(places));
    this.#loaded = runs;
    return runs;
  }

  #note(runs: Map<number, PendingRun>, record: number, places: readonly [id: number, sequence: number][]): void {
    const event = { record, position: this.#position, left: places.length };
    // An event for few queues counts as more, which bounds the pending entries of any one queue.
    this.#position += Math.max(places.length, MANY_QUEUES);
    for (const [id, firstSequence] of places)
      if (!runs.get(id)?.events.push(event)) runs.set(id, { firstSequence, events: [event] });
  }
}
