import type { Confirmation } from "../confirmation.ts";
import type { Exchange } from "../router.ts";
import type { DeclaredSettings } from "./rules.ts";
import type { QueueSettings } from "./settings.ts";

/** A queue is kept, or is removed when the connection that declared it closes, or when its last consumer leaves. */
export type Lifetime = "kept" | "connection" | "consumers";

/** Gives a queue a copy of each event that matches `topic` and `selector`. */
export interface Binding {
  /** A local name, which may hold wildcards. */
  readonly topic: string;
  readonly selector?: string | undefined;
  /** The identity that made the binding. The queue gets only the events that this identity may read. */
  readonly reader: string;
  /** The reader's claims when it last subscribed, which the access policy needs to decide what it may read. */
  readonly roles?: Readonly<Record<string, readonly string[]>> | undefined;
}

/** What a client has asked a queue to be. Most queues have none. It is stored as JSON. */
export interface Declaration {
  readonly lifetime: Lifetime;
  readonly bindings: readonly Binding[];
  /** The queue existed before it was bound, so ending its subscription removes only the bindings, not the queue. */
  readonly outlivesBindings?: boolean | undefined;
  /** A sender made this auto-delete queue, which may not have had a consumer yet. So a restart does not remove it. */
  readonly awaitsConsumer?: boolean | undefined;
  /** For an exclusive or temporary queue: the id of the only connection that may read the queue. */
  readonly holder?: string | undefined;
  /** For a queue that the server named: the only identity that may read it. */
  readonly owner?: string | undefined;
  /** The settings that the client asked for. The operator's rules win, except that a client may lower a limit. */
  readonly settings?: Partial<QueueSettings> | undefined;
  /** The queue is removed after this long with no consumer. */
  readonly maxUnusedMs?: number | undefined;
  /** Only for `DEFAULT_HOST_NAMES`. */
  readonly aliases?: readonly string[];
}

export const ORDINARY_QUEUE: Declaration = { lifetime: "kept", bindings: [] };

export interface Declarations {
  /** How the name of a temporary queue or topic must begin. */
  readonly temporaryPrefix: string;
  of(queue: string): Declaration | undefined;
  /** The topic's exchange. One that only a stored subscription is bound to counts as a topic exchange. */
  exchangeOf(topic: string): Exchange | undefined;
  /** Each binding that clients have made in the virtual host with this prefix. */
  boundIn(host: string): [queue: string, topic: string][];
  /** How many bindings lead on from this topic. That many queues, at most, collect a copy of an event there. */
  countBindings(topic: string): number;
  hasConsumers(queue: string): boolean;
  /** Whether the queue holds any of the messages sent so far, or an operator has created it. */
  holdsAnything(queue: string): boolean | Promise<boolean>;
  /** Like `holdsAnything`, but also true for a queue that was in use lately. After a promise, it answers at once. */
  wasUsed(queue: string): boolean | Promise<unknown>;
  /** Makes the queue go on existing while it is empty, as an operator's does. Cheap to repeat. */
  keep(queue: string): Confirmation;
  /** Whether any subscriber or bound queue would get an event on this topic. */
  hasAudience(topic: string): boolean;
  /** Replaces the queue's declaration at once. Confirmed when the change would survive a crash. */
  declare(queue: string, declaration: Declaration): Confirmation;
  /** Removes the queue and all that was sent to it so far. Its consumers get an error. */
  remove(queue: string): Confirmation;
  /** Confirmed when the queue's current declaration, or its lack of one, would survive a crash. */
  saved(queue: string): Confirmation;
}

export function settingsOf(declaration: Declaration | undefined): DeclaredSettings | undefined {
  const { settings, bindings, lifetime } = declaration ?? ORDINARY_QUEUE;
  if (bindings.length === 0) return settings && { asked: settings };
  return { asked: settings ?? {}, subscription: lifetime === "kept" ? "kept" : "passing" };
}
