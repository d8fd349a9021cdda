import { presentFields } from "./log-format.ts";
import type { AuditEvent, Log, LogFields } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";

/** Both limits apply to each kind of event separately, so that a flood of one kind cannot hide another. */
export const MAX_LOGGED_PER_SECOND = 100;
export const MAX_KEPT = 200;

const ROUTINE = new Set<AuditEvent>(["client.connected", "client.disconnected", "auth.success"]);

export interface AuditRecord {
  /** Rises with each event, also across restarts: it is about the time in microseconds. */
  readonly id: number;
  readonly time: number;
  readonly event: AuditEvent;
  readonly fields: Readonly<Record<string, string | number | boolean>>;
}

class EventHistory {
  /** A ring buffer. The next record goes at `total % MAX_KEPT`. */
  readonly kept: AuditRecord[] = [];
  total = 0;
  secondEndsAt = Number.NEGATIVE_INFINITY;
  logged = 0;
  leftOut = 0;
  cancelSummary: (() => void) | undefined;
}

export class AuditTrail {
  readonly #histories = new Map<AuditEvent, EventHistory>();
  readonly #log: Log;
  readonly #clock: TelemetryClock;
  #lastId = 0;

  constructor(log: Log, clock: TelemetryClock) {
    this.#log = log;
    this.#clock = clock;
  }

  record(event: AuditEvent, given: LogFields): void {
    const record = this.#stamped(event, given);
    if (this.#hasRoom(event, this.keep(record))) this.#log[ROUTINE.has(event) ? "info" : "warn"](event, record.fields);
  }

  /** An operator's action is never left out of the log. Its record is for the caller to store. */
  logAction(event: `operator.${string}`, given: LogFields): AuditRecord {
    const record = this.#stamped(event, given);
    this.#log.info(event, record.fields);
    return record;
  }

  keep(record: AuditRecord): EventHistory {
    const history = this.#histories.get(record.event) ?? new EventHistory();
    this.#histories.set(record.event, history);
    history.kept[history.total++ % MAX_KEPT] = record;
    return history;
  }

  /** Newest first. */
  recent(): AuditRecord[] {
    return [...this.#histories.values()].flatMap(({ kept }) => kept).sort((a, b) => b.id - a.id);
  }

  /** How often an event has happened, logged or not. */
  total(event: AuditEvent): number {
    return this.#histories.get(event)?.total ?? 0;
  }

  /** Logs now how many events were left out of the log, without waiting for the second to end. Leaves no timer. */
  flush(): void {
    for (const [event, history] of this.#histories) this.#summarise(event, history);
  }

  #stamped(event: AuditEvent, given: LogFields): AuditRecord {
    const time = Math.floor(this.#clock.now());
    this.#lastId = Math.max(this.#lastId + 1, time * 1000);
    return { id: this.#lastId, time, event, fields: Object.fromEntries(presentFields(given)) };
  }

  #hasRoom(event: AuditEvent, history: EventHistory): boolean {
    const now = this.#clock.elapsed();
    if (now >= history.secondEndsAt) {
      this.#summarise(event, history);
      history.secondEndsAt = now + 1000;
      history.logged = 0;
    }
    if (history.logged++ < MAX_LOGGED_PER_SECOND) return true;
    history.leftOut++;
    history.cancelSummary ??= this.#clock.after(history.secondEndsAt - now, () => this.#summarise(event, history));
    return false;
  }

  #summarise(event: AuditEvent, history: EventHistory): void {
    if (history.leftOut === 0) return;
    this.#log.warn("Audit events were left out of the log", { event, count: history.leftOut });
    history.cancelSummary?.();
    history.cancelSummary = undefined;
    history.leftOut = 0;
  }
}
