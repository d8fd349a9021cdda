import { presentFields } from "./log-format.ts";
import type { AuditEvent, Log, LogFields } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";

/** Both limits apply to each kind of event separately, so that a flood of one kind cannot hide another. */
export const MAX_LOGGED_PER_SECOND = 100;
export const MAX_KEPT = 200;

const ROUTINE = new Set<AuditEvent>(["client.connected", "client.disconnected", "auth.success"]);

export interface AuditRecord {
  /** Rises by one with each event. */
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
    const history = this.#histories.get(event) ?? new EventHistory();
    this.#histories.set(event, history);
    const fields = Object.fromEntries(presentFields(given));
    history.kept[history.total++ % MAX_KEPT] = { id: ++this.#lastId, time: this.#clock.now(), event, fields };
    const byOperator = event.startsWith("operator.");
    if (byOperator || this.#hasRoom(event, history)) {
      this.#log[byOperator || ROUTINE.has(event) ? "info" : "warn"](event, fields);
    }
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
