import { AuditTrail } from "./audit.ts";
import { CompatibilityReport } from "./compatibility.ts";
import { DurationHistogram } from "./histogram.ts";
import { Logger, type LoggerOptions } from "./logger.ts";
import {
  type AuditEvent,
  type ClientLabel,
  type Counters,
  type ForeignFeature,
  type LogFields,
  OPERATIONS,
  type Operation,
  type Telemetry,
  type WarningKind,
} from "./telemetry.ts";
import { Warnings } from "./warnings.ts";

function perOperation<T>(make: () => T): Record<Operation, T> {
  return Object.fromEntries(OPERATIONS.map((operation) => [operation, make()])) as Record<Operation, T>;
}

/** Takes what the server reports, and keeps it for the log and the management app. */
export class Monitor implements Telemetry {
  readonly log: Logger;
  readonly counters: Counters = {
    operations: perOperation(() => ({ success: 0, error: 0 })),
    settled: 0,
    grpc: { sent: 0, delivered: 0, settled: 0 },
    sentByApi: 0,
    droppedEvents: 0,
    redeliveries: 0,
    ackTimeouts: 0,
    omittedTags: 0,
    bytesIn: 0,
    bytesOut: 0,
  };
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
