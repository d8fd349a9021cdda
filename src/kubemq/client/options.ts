import type { Clock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import type { QueueRule } from "../../broker/queues/rules.ts";
import type { Router } from "../../broker/router.ts";
import type { Scheduler } from "../../broker/sharing/scheduler.ts";

export interface GatewaySettings {
  readonly kubemqAddress?: string | undefined;
  readonly kubemqToken?: string | undefined;
  readonly kubemqTlsCaFile?: string | undefined;
  readonly kubemqClientId: string;
  readonly kubemqGraceSeconds: number;
  readonly kubemqMaxMessageBytes: number;
  readonly stampUser: boolean;
  readonly maxDeliveries: number;
  readonly maxBufferedBytes: number;
}

export interface GatewayOptions {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly log: LogWriter;
  readonly queueRules?: readonly QueueRule[];
  readonly router?: Router;
}
