import { isTemporary, TEMPORARY_PREFIX } from "../broker/channel.ts";
import type { Destination } from "../profiles/names/destination.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import type { SessionContext } from "./context.ts";
import type { SessionServices } from "./services.ts";

/** Roughly the memory that one temporary queue or topic costs, here and in the back end. */
const HELD_BYTES = 2048;

/** Anyone may send to a temporary channel, so its name must be impossible to guess. */
export function newTemporaryChannel({ broker }: SessionServices): string {
  return broker.declarations.temporaryPrefix + crypto.randomUUID();
}

/** The temporary queues and topics of one connection. Its queues are removed when the connection closes. */
export class Temporaries {
  readonly #context: SessionContext;
  /** Resolved destinations, by pattern and the client's own name. Made on first use: most connections have none. */
  #byName: Map<string, Destination> | undefined;
  /** The pattern of each channel that the connection holds, including exclusive queues. */
  #channels: Map<string, Destination["pattern"]> | undefined;

  constructor(context: SessionContext) {
    this.#context = context;
  }

  /** Gives a /temp-queue/ or /temp-topic/ name its channel, made on first use. Other destinations are unchanged. */
  resolve(destination: Destination): Destination {
    if (!destination.isLocal) return destination;
    const { services, client } = this.#context;
    const { pattern } = destination;
    const key = `${pattern} ${destination.channel}`;
    this.#byName ??= new Map();
    const resolved = this.#byName.get(key) ?? { ...destination, channel: newTemporaryChannel(services) };
    const { declarations } = services.broker;
    this.adopt(resolved.channel, pattern);
    this.#byName.set(key, resolved);
    // An operator may have removed the queue since its first use, so this is checked every time.
    if (pattern === "queues" && !declarations.of(resolved.channel)) {
      client.authorizeDeclaring(resolved.channel, "configure", "read");
      void declarations.declare(resolved.channel, { lifetime: "connection", bindings: [], holder: client.id });
    }
    return resolved;
  }

  /** The destination by which other connections can send to a resolved temporary queue or topic. */
  addressOf({ channel }: Destination, prefix: string): string {
    return prefix + channel.slice(TEMPORARY_PREFIX.length);
  }

  /** True for this connection's own temporary queues and topics, to which the access policy does not apply. */
  owns({ pattern, channel }: Destination): boolean {
    return this.#channels?.get(channel) === pattern && isTemporary(channel);
  }

  adopt(channel: string, pattern: Destination["pattern"]): void {
    const { settings } = this.#context.services;
    this.#channels ??= new Map();
    if (this.#channels.has(channel)) return;
    if (this.#channels.size >= settings.maxSubscriptions) {
      const limit = `${settings.maxSubscriptions} temporary queues and topics (STOMPGATE_MAX_SUBSCRIPTIONS)`;
      throw new ProtocolError("limit exceeded", `A connection may have ${limit}.`);
    }
    this.#channels.set(channel, pattern);
    this.#context.memory.add(HELD_BYTES);
  }

  close(): void {
    const { broker, scheduler } = this.#context.services;
    const owned = this.#channels;
    if (!owned) return;
    this.#channels = this.#byName = undefined;
    void scheduler.each(owned, ([channel, pattern]) => {
      // An operator may have removed the queue, and another connection may have made a queue of the same name.
      if (pattern === "queues" && broker.declarations.of(channel)?.holder === this.#context.client.id)
        void broker.declarations.remove(channel);
    });
  }
}
