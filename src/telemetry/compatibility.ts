import { clip } from "./log-format.ts";
import type { ClientLabel, ForeignFeature, Log } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";
import { describeClient } from "./warnings.ts";

/** Past this many, names that no profile knows are counted together. */
export const MAX_UNKNOWN_NAMES = 100;
export const MAX_CLIENTS = 100;
const OTHER_NAMES = "(others)";
const MAX_NAME_LENGTH = 100;

export interface FeatureUse extends ForeignFeature {
  readonly firstAt: number;
  lastAt: number;
  count: number;
  /** The clients that most recently began to use the feature, by their host, login and own name. */
  readonly clients: Map<string, { client: ClientLabel; count: number }>;
}

/** The habits from other brokers that clients have shown. */
export class CompatibilityReport {
  /** By name, which no two kinds share. */
  readonly #uses = new Map<string, FeatureUse>();
  readonly #log: Log;
  readonly #clock: TelemetryClock;
  #unknownNames = 0;

  constructor(log: Log, clock: TelemetryClock) {
    this.#log = log;
    this.#clock = clock;
  }

  note(feature: ForeignFeature, client: ClientLabel): void {
    const name = clip(feature.name, MAX_NAME_LENGTH);
    const use = this.#uses.get(name) ?? this.#add(feature, name, client);
    // A header may be known on one command and not on another. What is known of it is the more useful.
    if (use.isUnknown && !feature.isUnknown) Object.assign(use, summaryOf(feature));
    use.count++;
    use.lastAt = this.#clock.now();
    const key = `${client.vhost}\n${client.clientId}\n${clip(client.givenId, MAX_NAME_LENGTH * 3)}`;
    const user = use.clients.get(key) ?? { client: describeClient(client), count: 0 };
    if (user.client.id !== client.id) user.client = describeClient(client);
    if (user.count++ > 0) return;
    use.clients.set(key, user);
    if (use.clients.size > MAX_CLIENTS) use.clients.delete(use.clients.keys().next().value as string);
  }

  /** Most used first. */
  list(): FeatureUse[] {
    return [...this.#uses.values()].sort((a, b) => b.count - a.count);
  }

  #add(feature: ForeignFeature, given: string, client: ClientLabel): FeatureUse {
    const name = !feature.isUnknown || this.#unknownNames++ < MAX_UNKNOWN_NAMES ? given : OTHER_NAMES;
    const others = this.#uses.get(name);
    if (others) return others;
    const { outcome, advice } = feature;
    const now = this.#clock.now();
    const use = { ...summaryOf(feature), name, firstAt: now, lastAt: now, count: 0, clients: new Map() };
    this.#uses.set(name, use);
    const fields = { feature: name, outcome, connection: client.id, client_id: client.clientId, advice };
    this.#log.info("A client used a feature of another broker", { ...fields, given_id: client.givenId || undefined });
    return use;
  }
}

function summaryOf({ kind, name, outcome, advice, setting, profiles, isUnknown }: ForeignFeature): ForeignFeature {
  return { kind, name, outcome, advice, setting, profiles, isUnknown };
}
