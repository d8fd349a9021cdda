import type { Clock } from "../../broker/clock.ts";
import type { QueueRule } from "../../broker/queue-rules.ts";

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
  /** Dates messages. Waits for KubeMQ run on the system's clock, because KubeMQ does. */
  readonly clock: Clock;
  readonly log: GatewayLog;
  readonly queueRules?: readonly QueueRule[];
}
