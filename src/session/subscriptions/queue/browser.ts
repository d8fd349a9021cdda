import type { BrokerError } from "../../../broker/errors.ts";
import { infoOf } from "../../../broker/management/channel-manager.ts";
import { type Message, type QueuedMessage, sizeOf } from "../../../broker/message.ts";
import { isPastExpiry } from "../../../broker/queues/disposition.ts";
import { NO_TAGS } from "../../../broker/tags.ts";
import type { Header } from "../../../codec/encoder.ts";
import { NO_BODY } from "../../../codec/frame.ts";
import { asDelivered, queueHeadersOf } from "../../../profiles/outgoing.ts";
import type { SessionContext } from "../../context.ts";
import { Subscription, type SubscriptionBasics } from "../subscription.ts";
import { stableIdOf } from "./deliveries.ts";

const PAGE = { limit: 1024, maxBytes: 1024 * 1024 };

/** Shows the messages that were in a queue when browsing began, as fast as the client reads, and consumes none. */
export class QueueBrowser extends Subscription {
  /** Messages that have been read from the queue and not yet written to the client. */
  #page: QueuedMessage[] = [];
  #after = 0;
  #seen = 0;
  #start: { readonly lastSequence: number | null; readonly depth: number | null } | undefined;
  #state: "idle" | "reading" | "read all" | "ended" = "idle";

  constructor(context: SessionContext, basics: SubscriptionBasics) {
    super(context, basics, true);
  }

  override resume(): void {
    const { services } = this.context;
    const mayWrite = (): boolean => !this.closed && this.canWrite() && this.allows("queues", this.destination.channel);
    while (this.#page.length > 0 && mayWrite()) {
      const message = this.#page.shift() as QueuedMessage;
      this.context.memory.add(-sizeOf(message));
      if (isPastExpiry(message.policy, services.clock.now()) || !this.selects(message)) continue;
      this.writer.write(
        asDelivered(message, services.profile),
        queueHeadersOf({ ...message, deliveries: message.deliveries + 1 }, services.profile, this.context.version),
        undefined,
        stableIdOf(message, services),
      );
    }
    if (this.#page.length > 0 || !mayWrite()) return;
    if (this.#state === "idle") this.#read().catch((error: BrokerError) => this.closed || this.fail(error));
    else if (this.#state === "read all") this.#end();
  }

  override close(): ReturnType<Subscription["close"]> {
    for (const message of this.#page.splice(0)) this.context.memory.add(-sizeOf(message));
    return super.close();
  }

  async #read(): Promise<void> {
    const { channels } = this.context.services.broker;
    const { channel: name } = this.destination;
    this.#state = "reading";
    this.#start ??= (await infoOf(channels, "queues", name)) ?? { lastSequence: null, depth: 0 };
    const last = this.#start.lastSequence ?? Number.POSITIVE_INFINITY;
    const found = (await channels.browse("queues", name, { after: this.#after, ...PAGE })) as QueuedMessage[];
    if (this.closed) return;
    this.#page = found.filter(({ sequence }) => sequence <= last);
    for (const message of this.#page) this.context.memory.add(sizeOf(message));
    this.#seen += this.#page.length;
    this.#after = found.at(-1)?.sequence ?? last;
    const seenAll = this.#start.lastSequence === null && this.#seen >= (this.#start.depth ?? Number.POSITIVE_INFINITY);
    this.#state = this.#after >= last || seenAll ? "read all" : "idle";
    this.resume();
  }

  #end(): void {
    const headers: Header[] = [["browser", "end"]];
    // KubeMQ lets a gateway see only the first messages of a queue, so the client is told how many were left out.
    const omitted = this.#start?.lastSequence === null ? (this.#start.depth ?? 0) - this.#seen : 0;
    if (omitted > 0) headers.push(["stompgate-omitted", String(omitted)]);
    const end: Message = {
      channel: this.destination.channel,
      metadata: "",
      tags: NO_TAGS,
      body: NO_BODY,
      isText: true,
    };
    this.#state = "ended";
    this.writer.write(end, headers);
  }
}
