import { createHash } from "node:crypto";
import type { StoreStart } from "../../broker/broker.ts";
import { Selector, type SelectorDialect } from "../../broker/selector/selector.ts";
import { SelectorError } from "../../broker/selector/tokens.ts";
import { quote } from "../../codec/frame.ts";
import type { AckMode, Collector, Consuming, SubscribeCommand, UnsubscribeCommand } from "../commands.ts";
import type { Destination, RoutingType } from "../names/destination.ts";
import { ProtocolError } from "../refusals.ts";
import { ClientDraft } from "./draft.ts";

/** A draft of a frame that names a subscription. */
export abstract class SubscriptionDraft extends ClientDraft {
  id = this.get("id")?.text || undefined;
  destinations: readonly Destination[] = [];

  /** The topic among the destinations that a durable or shared subscription could collect. */
  get topic(): Destination | undefined {
    return this.destinations.find(({ pattern, isLocal }) => pattern === "events" && !isLocal);
  }

  /** Screens the frame's headers, and reads its destination. */
  protected route(): void {
    const { frame } = this;
    let routingType: RoutingType | undefined;
    for (const row of this.profile.table.SUBSCRIBE) {
      const value = row.routingType && this.get(row.name);
      routingType ??= value && row.routingType?.(value);
    }
    const found = this.foreignAmong(frame.headers.keys(), frame.get("transaction"));
    this.destinations = this.routeTo(
      frame.get("destination"),
      { isSubscribing: true, routingType },
      found,
    ).destinations;
  }
}

export class SubscribeDraft extends SubscriptionDraft implements SubscribeCommand {
  readonly kind = "subscribe";
  /** STOMP 1.0 allows a subscription with no id, and so do some brokers in later versions. */
  needsId = this.reader.peer.version !== "1.0";
  sharesId = false;
  ack: AckMode = "auto";
  selector: Selector | undefined;
  selectorText = "";
  dialect: SelectorDialect = "classic";
  /** The subscription skips the messages that its own connection sends, or any connection with its client-id. */
  skips: "connection" | "client" | undefined;
  group = "";
  start: StoreStart = { from: "new" };
  isResponder = false;
  isBrowser = false;
  readonly consuming: Consuming = { prefetches: this.profile.definition.prefetches };
  collector: Collector | undefined;

  protected get section(): "SUBSCRIBE" {
    return "SUBSCRIBE";
  }

  read(): SubscribeCommand {
    const { definition, table } = this.profile;
    this.route();
    definition.onSubscribe?.(this);
    this.applyRows(table.SUBSCRIBE);
    definition.afterSubscribe?.(this);
    if (!this.id && this.needsId)
      throw new ProtocolError(
        "invalid subscription",
        `SUBSCRIBE needs an id header in STOMP ${this.reader.peer.version}.`,
      );
    if (this.destinations.length > 1 && this.collector?.queue)
      throw new ProtocolError(
        "not supported",
        "A durable subscription has one destination. Use a wildcard, or a name for each.",
      );
    if (this.selectorText || this.skips) this.#select();
    return this;
  }

  /** Whether the rows so far have made it a consumer of a queue. If not, a header about queues need not be valid. */
  get readsQueue(): boolean {
    return this.collector !== undefined || this.destinations.some(({ pattern }) => pattern === "queues");
  }

  /** Lowers the prefetch. */
  prefetch(count: number): void {
    this.consuming.prefetch = Math.max(1, Math.min(count, this.consuming.prefetch ?? count));
  }

  #select(): void {
    const { selectorText, dialect } = this;
    try {
      this.selector = new Selector(selectorText, dialect, this.skips && this.reader.markSends(this.skips));
    } catch (error) {
      if (!(error instanceof SelectorError)) throw error;
      throw new ProtocolError(
        "invalid subscription",
        `Cannot use the selector ${quote(selectorText)}: ${error.message}.`,
      );
    }
    if (this.group) this.group = groupFor(this.group, this.selector.text);
  }
}

/**
 * A group's event goes to one member, and would be lost if that member's selector rejected it. So members with
 * different selectors are put in different groups.
 */
export function groupFor(name: string, selector: string | undefined): string {
  return selector ? createHash("sha256").update(`${name} ${selector}`).digest("hex") : name;
}

export class UnsubscribeDraft extends SubscriptionDraft implements UnsubscribeCommand {
  readonly kind = "unsubscribe";
  /** Only STOMP 1.0 lets a destination name the subscription, though some brokers always do. */
  needsId = this.reader.peer.version !== "1.0";
  drains = false;
  removes: Collector | undefined;
  /** The connection's subscription with this id. */
  readonly live = this.id ? this.reader.peer.subscriptionWith(this.id) : undefined;

  protected get section(): "UNSUBSCRIBE" {
    return "UNSUBSCRIBE";
  }

  /** Reads the destination only when it is needed, so that one which means nothing here is harmless. */
  override get topic(): Destination | undefined {
    if (this.live) this.destinations = [this.live.destination];
    else if (this.destinations.length === 0 && this.get("destination")) this.route();
    return super.topic;
  }

  read(): UnsubscribeCommand {
    if (!this.id && this.get("destination")) this.route();
    else this.screenHeaders();
    this.profile.definition.onUnsubscribe?.(this);
    this.applyRows(this.profile.table.UNSUBSCRIBE);
    if (this.id || (this.destinations.length > 0 ? !this.needsId : this.removes)) return this;
    throw new ProtocolError(
      "invalid subscription",
      `UNSUBSCRIBE needs an id${this.needsId ? "" : " or a destination"} header.`,
    );
  }
}
