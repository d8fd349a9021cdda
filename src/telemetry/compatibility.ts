import { adviceOn, isWellKnown } from "./advice.ts";
import { clip } from "./log-format.ts";
import type { ClientLabel, ForeignFeature, ForeignFeatureKind, Log, Remedy } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";
import { describeClient } from "./warnings.ts";

/** Clients can invent `x-*` names without end. Past this many, unknown ones are counted together. */
export const MAX_UNKNOWN_NAMES = 100;
export const MAX_CLIENTS = 10;
const OTHER_NAMES = "(others)";
const MAX_NAME_LENGTH = 100;

const OUTCOMES = {
  "ignored header": "ignored",
  "header needs setting": "ignored",
  "foreign prefix": "refused",
  "refused name": "refused",
  destination: "ignored",
  habit: "defaulted",
  "virtual host": "ignored",
  transaction: "refused",
  selector: "refused",
  "no prefix": "defaulted",
} as const satisfies Record<ForeignFeatureKind, string>;

export interface FeatureUse {
  readonly kind: ForeignFeatureKind;
  /** The header or prefix, or else the kind. */
  readonly name: string;
  readonly outcome: (typeof OUTCOMES)[ForeignFeatureKind];
  advice: string;
  remedy: Remedy | undefined;
  readonly firstAt: number;
  lastAt: number;
  count: number;
  /** The clients that most recently began to use the feature, by client id. */
  readonly clients: Map<string, { client: ClientLabel; count: number }>;
}

/** The habits from other brokers that clients have shown. */
export class CompatibilityReport {
  readonly #uses = new Map<ForeignFeatureKind, Map<string, FeatureUse>>();
  readonly #log: Log;
  readonly #clock: TelemetryClock;
  #unknownNames = 0;

  constructor(log: Log, clock: TelemetryClock) {
    this.#log = log;
    this.#clock = clock;
  }

  note(feature: ForeignFeature, client: ClientLabel): void {
    const name = clip(feature.name ?? feature.kind, MAX_NAME_LENGTH);
    const use = this.#uses.get(feature.kind)?.get(name) ?? this.#add(feature, name, client);
    // A profile may act on a header in one frame and not in another. So the first remedy that is offered is kept.
    if (!use.remedy && feature.remedy?.profiles.length)
      [use.remedy, use.advice] = [feature.remedy, adviceOn(feature.kind, use.name, feature.remedy)];
    use.count++;
    use.lastAt = this.#clock.now();
    const user = use.clients.get(client.clientId) ?? { client: describeClient(client), count: 0 };
    if (user.client.id !== client.id) user.client = describeClient(client);
    if (user.count++ > 0) return;
    use.clients.set(client.clientId, user);
    if (use.clients.size > MAX_CLIENTS) use.clients.delete(use.clients.keys().next().value as string);
  }

  /** Most used first. */
  list(): FeatureUse[] {
    return [...this.#uses.values()].flatMap((uses) => [...uses.values()]).sort((a, b) => b.count - a.count);
  }

  #add({ kind, remedy: offered }: ForeignFeature, given: string, client: ClientLabel): FeatureUse {
    const remedy = offered?.profiles.length ? offered : undefined;
    const hasRoom = given === kind || isWellKnown(given) || this.#unknownNames++ < MAX_UNKNOWN_NAMES;
    const name = hasRoom ? given : OTHER_NAMES;
    const uses = this.#uses.get(kind) ?? new Map<string, FeatureUse>();
    const others = uses.get(name);
    if (others) return others;
    const [outcome, advice, now] = [OUTCOMES[kind], adviceOn(kind, name, remedy), this.#clock.now()];
    const use = { kind, name, outcome, advice, remedy, firstAt: now, lastAt: now, count: 0, clients: new Map() };
    this.#uses.set(kind, uses.set(name, use));
    const fields = { feature: name, outcome, connection: client.id, client_id: client.clientId, advice };
    this.#log.info("A client used a feature of another broker", fields);
    return use;
  }
}
