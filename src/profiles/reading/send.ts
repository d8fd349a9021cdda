import { isRequestPattern, LATEST_TIME, type QueuePolicy } from "../../broker/message.ts";
import { DEDUP_ID } from "../../broker/queues/header-names.ts";
import { NO_TAGS, Tags } from "../../broker/tags.ts";
import { TextTable } from "../../codec/parser/text-table.ts";
import type { Call, SendCommand, TemporaryReplyTo } from "../commands.ts";
import type { Destination } from "../names/destination.ts";
import { MAX_ROUTES } from "../profile.ts";
import { ProtocolError } from "../refusals.ts";
import { ClientDraft, NOTHING } from "./draft.ts";
import { METADATA_HEADER, REPLY_HEADERS, REQUEST_HEADERS, tagsOf } from "./tags.ts";
import { HeaderValue, parseWholeNumber } from "./value.ts";

type OpenPolicy = { -readonly [Field in keyof QueuePolicy]: QueuePolicy[Field] };

/** Where an operator's message goes: to a destination as a client would write it, or to a channel as it is listed. */
export type OperatorTarget = { readonly text: string; readonly maxBytes: number } | Destination;

export class SendDraft extends ClientDraft implements SendCommand {
  readonly kind = "send";
  destinations: readonly Destination[] = NOTHING;
  isAtomic = true;
  metadata = "";
  tags = NO_TAGS;
  readonly body = this.frame.body;
  isText: boolean | undefined = undefined;
  policy: OpenPolicy | undefined = undefined;
  readonly transaction = this.frame.get("transaction") || undefined;
  readonly holdsReceipt = this.profile.definition.holdsReceipts === true;
  replyTo: TemporaryReplyTo | undefined = undefined;
  call: Call | undefined = undefined;
  sentTo: Destination | undefined = undefined;
  /** Header lines for consumers, which the frame must not have already. */
  stamps: Uint8Array | undefined = undefined;
  #rewritten: Map<string, string | undefined> | undefined = undefined;
  #now: number | undefined = undefined;

  protected get section(): "SEND" {
    return "SEND";
  }

  /** The clock is read once, so that a delay and an expiry count from the same moment. */
  get now(): number {
    this.#now ??= this.profile.clock.now();
    return this.#now;
  }

  /** The policy, to add to. */
  get asks(): OpenPolicy {
    this.policy ??= {};
    return this.policy;
  }

  /** Finds only the headers that the profile's table has. */
  override get(name: string): HeaderValue | undefined {
    const text = this.frame.get(name);
    return text === undefined ? undefined : new HeaderValue(name, text);
  }

  /** Gives consumers this header in place of the sender's, or none. */
  rewrite(name: string, value?: string): void {
    this.#rewritten ??= new Map();
    this.#rewritten.set(name, value);
  }

  read(target?: OperatorTarget): SendCommand {
    const { profile, frame } = this;
    const { definition } = profile;
    const watched = frame.watchedNames(profile.headerNames);
    const names = frame.find(DEDUP_ID) ? [...watched, DEDUP_ID] : watched;
    this.#route(names, target);
    this.metadata = frame.text(METADATA_HEADER) ?? "";
    if (this.destinations.some(isCall)) return this.#readCall(names);

    if (definition.messages.marksText) this.isText = !frame.find("content-length");
    if (names.length > 0) this.#applyHeaders(names);
    if (this.policy?.deliverAt !== undefined) this.#checkDelay(names, this.policy.deliverAt);
    definition.onSend?.(this);
    this.tags = tagsOf(frame, definition.limits, this.stamps);
    if (this.#rewritten) this.tags = rewritten(this.tags, this.#rewritten);
    if (this.reader.senderMark) this.tags = this.tags.and(this.reader.senderMark);
    return this;
  }

  #applyHeaders(names: readonly string[]): void {
    for (const name of names) {
      const listing = this.profile.listings.SEND.get(name);
      if (listing && !listing.isOff) listing.row.read?.(this.get(name) as HeaderValue, this);
    }
  }

  #route(names: readonly string[], target: OperatorTarget | undefined): void {
    const { profile, frame, transaction } = this;
    const found = names.length > 0 || transaction ? this.foreignAmong(names, transaction) : NOTHING;
    const type = profile.typeOnSend && this.get(profile.typeOnSend.name);
    const routingType = type && profile.typeOnSend?.routingType?.(type);
    const kind = routingType ?? "untyped";
    profile.routes[kind] ??= new TextTable(MAX_ROUTES);
    const routes = profile.routes[kind];
    let route = target ? undefined : frame.recall("destination", routes);
    if (target && "channel" in target) route = { destinations: [target], foreign: NOTHING };
    if (!route) {
      const text = target?.text ?? frame.get("destination");
      route = this.routeTo(
        text,
        { isSubscribing: false, routingType },
        found,
        (target as { maxBytes?: number })?.maxBytes,
      );
      // A /reply/ address is used only once, so caching its route would waste the table.
      if (!target && route.destinations[0]?.pattern !== "reply") frame.remember("destination", routes, route);
    } else if (found.length + route.foreign.length > 0) this.screen([...found, ...route.foreign]);
    this.destinations = route.destinations;
  }

  /** A request or its answer is not kept, so no header about keeping a message applies. */
  #readCall(names: readonly string[]): SendCommand {
    const { profile, frame, destinations } = this;
    if (destinations.length > 1)
      throw new ProtocolError(
        "invalid destination",
        "A command, query or reply cannot be one of a list of destinations.",
      );
    for (const name of names) {
      const { isOff, row } = profile.listings.SEND.get(name) ?? {};
      if (name === DEDUP_ID) row?.read?.(this.get(name) as HeaderValue, this);
      else if (!isOff && row?.sets) this.ignore(this.get(name) as HeaderValue);
    }
    const inbox = profile.naming.cut(frame.trimmed("reply-to") ?? "", { isSubscribing: true });
    this.call = {
      inbox: inbox.pattern === "reply" ? inbox.name : undefined,
      timeoutMs: parseWholeNumber(frame.trimmed("timeout") ?? "") || undefined,
      correlationId: frame.headers.get("correlation-id"),
      error: frame.trimmed("stomp-error"),
    };
    const withheld = destinations[0]?.pattern === "reply" ? REPLY_HEADERS : REQUEST_HEADERS;
    this.tags = tagsOf(frame, profile.definition.limits, undefined, withheld);
    return this;
  }

  #checkDelay(names: readonly string[], deliverAt: number): void {
    const { listings, broker } = this.profile;
    const { expiresAt = LATEST_TIME + 1, nowOrNever } = this.asks;
    const { maxDelayMs } = broker.capabilities;
    const outlives = deliverAt >= expiresAt || nowOrNever;
    if (!outlives && deliverAt - this.now <= maxDelayMs) return;
    const timing = names.filter((name) => {
      const { isOff, row } = listings.SEND.get(name) ?? {};
      return !isOff && (row?.sets === "deliverAt" || row?.sets === "expiresAt");
    });
    const problem = outlives
      ? "the message would expire before its delay is over. Both count from the SEND"
      : `the delay is past the ${maxDelayMs / 1000} seconds that this back end allows`;
    throw new ProtocolError("invalid header", `With ${timing.join(" and ")}, ${problem}.`);
  }
}

function isCall({ pattern }: Destination): boolean {
  return pattern === "reply" || isRequestPattern(pattern);
}

function rewritten(tags: Tags, changes: ReadonlyMap<string, string | undefined>): Tags {
  const kept = [...new Map([...tags, ...changes])].filter((tag): tag is [string, string] => tag[1] !== undefined);
  const isPlain = [...changes.values()].every((value) => !value || /^[\w./-]*$/.test(value));
  return Tags.of(kept, isPlain ? tags.escapeLevel : "unchecked");
}
