import { AuditTrail } from "./audit.ts";
import { CompatibilityReport } from "./compatibility.ts";
import { DurationHistogram } from "./histogram.ts";
import { Logger, type LoggerOptions } from "./logger.ts";
import {
  type AuditEvent,
  type ClientLabel,
  Counters,
  type ForeignFeature,
  type LogFields,
  type Operation,
  perOperation,
  type WarningKind,
} from "./telemetry.ts";
import { Warnings } from "./warnings.ts";

/**
 * Takes what the server reports, and keeps it for the log and the management app. Every method is cheap and bounded,
 * however often it is called.
 */
export class Monitor {
  readonly log: Logger;
  readonly counters = new Counters();
  readonly durations = perOperation(() => new DurationHistogram());
  /** How long the embedded broker's commits take. */
  readonly syncDurations = new DurationHistogram();
  readonly auditTrail: AuditTrail;
  readonly warnings: Warnings;
  readonly compatibility: CompatibilityReport;
  readonly startedAt: number;

  constructor(options: LoggerOptions) {
    const { clock } = options;
    this.log = new Logger(options);
    this.auditTrail = new AuditTrail(this.log, clock);
    this.warnings = new Warnings(this.log, clock);
    this.compatibility = new CompatibilityReport(this.log, clock);
    this.startedAt = clock.now();
  }

  /** One sample of the time from reading a frame to its taking effect. */
  observe(operation: Operation, seconds: number): void {
    this.durations[operation].observe(seconds);
  }

  audit(event: AuditEvent, fields: LogFields): void {
    this.auditTrail.record(event, fields);
  }

  warn(kind: WarningKind, client: ClientLabel, destination: string): void {
    this.warnings.raise(kind, client, destination);
  }

  noteForeign(feature: ForeignFeature, client: ClientLabel): void {
    this.compatibility.note(feature, client);
  }

  /** Writes out pending log lines, waiting a second at most, and leaves no timer. Logging still works afterwards. */
  flush(): Promise<void> {
    this.auditTrail.flush();
    return this.log.flush();
  }
}
