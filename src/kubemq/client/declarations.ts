import { requireSetting } from "../../broker/capabilities.ts";
import { GATEWAY_TEMPORARY_PREFIX, isTemporary } from "../../broker/channel.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { ChannelManager } from "../../broker/management/channel-manager.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { Semaphore } from "../../broker/primitives/semaphore.ts";
import { type Declaration, type Declarations, settingsOf } from "../../broker/queues/declarations.ts";
import type { QueueRules } from "../../broker/queues/rules.ts";
import { type Exchange, NO_ROUTER } from "../../broker/router.ts";
import { GATEWAY_CAPABILITIES, requireOfGateway } from "./capabilities.ts";

const MAX_DECLARED = 100_000;
const MAX_REMEMBERED_GONE = 10_000;
const MAX_DELETE_CALLS = 8;

/** A gateway's temporary queues, and the settings that concern only its own consumers. */
export class GatewayDeclarations implements Declarations {
  readonly temporaryPrefix = GATEWAY_TEMPORARY_PREFIX;
  router = NO_ROUTER;
  readonly #rules: QueueRules;
  readonly #channels: ChannelManager;
  readonly #byQueue = new Map<string, Declaration>();
  /** The temporary queues that were removed most recently. */
  readonly #gone = new BoundedMap<string, true>(MAX_REMEMBERED_GONE);
  readonly #deleting = new Semaphore(MAX_DELETE_CALLS);

  constructor(rules: QueueRules, channels: ChannelManager) {
    this.#rules = rules;
    this.#channels = channels;
  }

  of(queue: string): Declaration | undefined {
    return this.#byQueue.get(queue);
  }

  exchangeOf(topic: string): Exchange | undefined {
    return this.router.exchangeOf(topic);
  }

  /** Only the definitions file binds queues, because `declare` refuses to. */
  countBindings(topic: string): number {
    return this.router.route(topic, undefined, () => false)?.queues.length ?? 0;
  }

  boundIn(): [] {
    return [];
  }

  /** This and `holdsAnything` guard declarations that destroy messages, which a gateway refuses anyway. */
  hasConsumers(): boolean {
    return false;
  }

  holdsAnything(): boolean {
    return false;
  }

  /** This and the next two serve addresses that keep their routing type, which a gateway lacks. */
  wasUsed(): boolean {
    return false;
  }

  keep(): undefined {}

  hasAudience(): boolean {
    return true;
  }

  /** A gateway keeps its declarations in memory alone. */
  saved(): undefined {}

  hasGone(queue: string): boolean {
    return this.#gone.has(queue);
  }

  declare(queue: string, declaration: Declaration): undefined {
    const { lifetime, bindings, settings, maxUnusedMs } = declaration;
    if (bindings.length > 0) requireOfGateway("durable subscriptions");
    if (maxUnusedMs !== undefined || (lifetime !== "kept" && !isTemporary(queue)))
      requireOfGateway("auto-delete queues");
    if (settings?.ttlMs !== undefined) requireOfGateway("a queue's own time to live");
    for (const [field, value] of Object.entries(settings ?? {})) requireSetting(GATEWAY_CAPABILITIES, field, value);
    if (this.#byQueue.size >= MAX_DECLARED && !this.#byQueue.has(queue))
      throw new BrokerError("limit", `A gateway may have ${MAX_DECLARED} temporary or declared queues at most.`);
    this.#byQueue.set(queue, declaration);
    this.#rules.declare(queue, settingsOf(declaration));
  }

  /** If the call to delete the channel fails, the channel stays in KubeMQ until KubeMQ's retention removes it. */
  remove(queue: string): undefined {
    this.#byQueue.delete(queue);
    this.#rules.declare(queue, undefined);
    this.#gone.set(queue, true);
    void this.#delete(queue);
  }

  async #delete(queue: string): Promise<void> {
    const leave = await this.#deleting.enter();
    await this.#channels.delete("queues", queue).catch(() => {});
    leave();
  }
}
