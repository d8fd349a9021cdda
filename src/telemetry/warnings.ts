import { clip } from "./log-format.ts";
import type { ClientLabel, Log, WarningKind } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";

export const MAX_WARNINGS = 1000;
/** Within this time, each warning is logged once at most, and each kind of warning `MAX_LOGGED_PER_KIND` times. */
const QUIET_MS = 60_000;
const MAX_LOGGED_PER_KIND = 10;
const MAX_NAME_LENGTH = 256;

export const WARNINGS: Readonly<Record<WarningKind, { readonly problem: string; readonly cure: string }>> = {
  "losing events": {
    problem: "A subscriber reads too slowly and is losing events",
    cure:
      "Read faster, or share the work with a group header. Raise CONNECTORS_STOMP_SUB_BUFF_SIZE to ride out bursts. " +
      "If every message matters, use /topic-store/ or /queue/, which wait for the reader.",
  },
  "ack timeouts": {
    problem: "Deliveries keep timing out and are being sent again",
    cure:
      "ACK or NACK every message. For long jobs, subscribe with a longer ack-timeout (in ms) and with " +
      "stompgate-prefetch:1, so that messages do not wait inside the client.",
  },
  "acks out of order": {
    problem: "ACKs arrive out of order on an ack:client subscription",
    cure:
      "Subscribe with ack:client-individual. On ack:client an ACK also settles every earlier delivery, so concurrent " +
      "workers acknowledge each other's unfinished work, and a crash loses it.",
  },
  "start beyond the end": {
    problem: "A store subscription starts beyond the end of its channel, and skips new messages until then",
    cure:
      "If the data was restored or the channel deleted, the client's saved sequence is from before that. Subscribe " +
      "with start-from:time, or with start-from:first.",
  },
  "unused subscription": {
    problem: "A durable subscription has had no consumer for a long time, and is still growing",
    cure:
      "Start its consumer, or remove the queue on its page of the dashboard. To bound it, give it maxLength or ttlMs in " +
      "STOMPGATE_QUEUES_FILE.",
  },
};

export interface Warning {
  readonly kind: WarningKind;
  readonly client: ClientLabel;
  readonly destination: string;
  readonly firstAt: number;
  lastAt: number;
  count: number;
}

interface WarningEntry extends Warning {
  quietUntil: number;
  /** `lastAt`, on the clock that never jumps. */
  raisedAt: number;
}

/** Copies a client's names. Keeping the client itself would keep its whole connection in memory. */
export function describeClient({ id, clientId, givenId, remoteAddress, vhost }: ClientLabel): ClientLabel {
  return {
    id,
    clientId: clip(clientId, MAX_NAME_LENGTH),
    givenId: clip(givenId, MAX_NAME_LENGTH),
    remoteAddress,
    vhost,
  };
}

/** One entry for each kind, connection and destination. When the list is full, the least recently raised is dropped. */
export class Warnings {
  readonly totals = Object.fromEntries(Object.keys(WARNINGS).map((kind) => [kind, 0])) as Record<WarningKind, number>;
  /** In order of `lastAt`. */
  readonly #entries = new Map<string, WarningEntry>();
  readonly #allowances = new Map<WarningKind, { left: number; renewsAt: number }>();
  readonly #log: Log;
  readonly #clock: TelemetryClock;

  constructor(log: Log, clock: TelemetryClock) {
    this.#log = log;
    this.#clock = clock;
  }

  raise(kind: WarningKind, client: ClientLabel, destination: string): void {
    this.totals[kind]++;
    const now = this.#clock.now();
    const key = `${kind}\n${client.id}\n${destination}`;
    let entry = this.#entries.get(key);
    // Every dropped event raises a warning, so a repeat within the same millisecond is only counted.
    if (entry?.lastAt === now) {
      entry.count++;
      return;
    }
    entry ??= {
      kind,
      client: describeClient(client),
      destination,
      firstAt: now,
      lastAt: now,
      count: 0,
      quietUntil: 0,
      raisedAt: 0,
    };
    entry.count++;
    entry.lastAt = now;
    entry.raisedAt = this.#clock.elapsed();
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > MAX_WARNINGS) this.#entries.delete(this.#entries.keys().next().value as string);
    this.#logSparingly(entry);
  }

  /** Most recent first. */
  list(): Warning[] {
    return [...this.#entries.values()].reverse();
  }

  raisedWithin(ms: number): Warning[] {
    const since = this.#clock.elapsed() - ms;
    return [...this.#entries.values()].filter(({ raisedAt }) => raisedAt > since);
  }

  #logSparingly(entry: WarningEntry): void {
    const { kind, client, destination, count } = entry;
    const now = this.#clock.elapsed();
    if (now < entry.quietUntil) return;
    let allowance = this.#allowances.get(kind);
    if (!allowance || now >= allowance.renewsAt) {
      allowance = { left: MAX_LOGGED_PER_KIND, renewsAt: now + QUIET_MS };
      this.#allowances.set(kind, allowance);
    }
    if (allowance.left === 0) return;
    allowance.left--;
    entry.quietUntil = now + QUIET_MS;
    const { problem, cure } = WARNINGS[kind];
    const who = { connection: client.id, client_id: client.clientId, remote_addr: client.remoteAddress };
    this.#log.warn(problem, { ...who, given_id: client.givenId || undefined, destination, count, cure });
  }
}
