import { isTemporary, TEMPORARY_PREFIX } from "../../broker/channel.ts";
import type { SessionContext } from "../context.ts";
import { ProtocolError } from "../errors.ts";
import type { SessionServices } from "../services.ts";
import { type Destination, REMOTE_TOPIC_PREFIX } from "./destination.ts";

/** Roughly what one costs, here and in the back end. */
const HELD_BYTES = 2048;

/** A name that nobody can guess. */
export function newTemporaryChannel({ broker }: SessionServices): string {
  return broker.declarations.temporaryPrefix + crypto.randomUUID();
}

/** The queues and topics that go when one connection does. */
export class Temporaries {
  readonly #context: SessionContext;
  /** Most connections never have one. */
  #byName: Map<string, Destination> | undefined;
  /** Their patterns. */
  #channels: Map<string, Destination["pattern"]> | undefined;

  constructor(context: SessionContext) {
    this.#context = context;
  }

  /** Gives a local name its channel, which it makes on first use. */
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
    // An operator may have removed it.
    if (pattern === "queues" && !declarations.of(resolved.channel))
      void declarations.declare(resolved.channel, { lifetime: "connection", bindings: [], holder: client.id });
    return resolved;
  }

  /** Where others can send to a resolved one. */
  addressOf({ pattern, channel }: Destination): string {
    const prefix = pattern === "queues" ? this.#context.services.settings.replyQueuePrefix : REMOTE_TOPIC_PREFIX;
    return prefix + channel.slice(TEMPORARY_PREFIX.length);
  }

  /** Whether it is one of this connection's temporary queues or topics, which no policy has a say in. */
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
      // An operator may have removed it, and another connection made one of that name.
      if (pattern === "queues" && broker.declarations.of(channel)?.holder === this.#context.client.id)
        void broker.declarations.remove(channel);
    });
  }
}
