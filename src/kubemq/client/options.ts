import type { Clock } from "../../broker/clock.ts";
import type { QueueRule } from "../../broker/queue-rules.ts";
import type { Scheduler } from "../../broker/scheduler.ts";

export interface GatewaySettings {
  readonly kubemqAddress?: string | undefined;
  readonly kubemqToken?: string | undefined;
  readonly kubemqTlsCaFile?: string | undefined;
  readonly kubemqClientId: string;
  readonly kubemqGraceSeconds: number;
  readonly kubemqMaxMessageBytes: number;
  readonly maxDeliveries: number;
  readonly maxBufferedBytes: number;
}

export type GatewayLog = Record<
  "debug" | "info" | "warn",
  (message: string, fields?: Readonly<Record<string, string | number>>) => void
>;

export interface GatewayOptions {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly log: GatewayLog;
  readonly queueRules?: readonly QueueRule[];
}
