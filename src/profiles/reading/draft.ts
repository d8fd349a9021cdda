import type { QueueSettings } from "../../broker/queues/settings.ts";
import { quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { QueueWish } from "../commands.ts";
import { type Feature, type Listing, unknownHeader } from "../features.ts";
import { type DestinationUse, exceedsBytes, invalidDestination } from "../names/destination.ts";
import type { Profile, Route } from "../profile.ts";
import { ProtocolError } from "../refusals.ts";
import type { HeaderRow, Section } from "../table.ts";
import type { FrameReader } from "./reader.ts";
import { HeaderValue } from "./value.ts";

type HeaderSection = Exclude<Section, "destination" | "habit">;
type Found = readonly (Feature | Listing)[];

export const NOTHING: readonly never[] = [];
const ASKS_NOTHING = /^(0|false|)$/i;

/** A command while a table's rows fill it in. */
export abstract class Draft {
  readonly profile: Profile;
  readonly frame: RawFrame;
  declares: QueueWish | undefined = undefined;

  constructor(profile: Profile, frame: RawFrame) {
    this.profile = profile;
    this.frame = frame;
  }

  protected abstract get section(): HeaderSection;

  /** Lists a feature in the compatibility report. */
  abstract note(feature: Feature): void;

  /** Another header of the frame. */
  get(name: string): HeaderValue | undefined {
    const text = this.frame.trimmed(name);
    return text === undefined ? undefined : new HeaderValue(name, text);
  }

  /** Asks the queue to be something, for the header `by`. */
  declare(by: HeaderValue, { settings, ...fields }: Omit<QueueWish, "askedWith">): void {
    const wish = this.declares ?? { askedWith: {} };
    for (const field of Object.keys({ ...fields, ...settings })) wish.askedWith[field] = by.name;
    const merged: Partial<QueueSettings> | undefined = settings ? { ...wish.settings, ...settings } : wish.settings;
    this.declares = { ...wish, ...fields, settings: merged };
  }

  /** Reports that one of the profile's own headers has no effect on this frame. */
  ignore({ name, text }: HeaderValue): void {
    const listing = this.profile.listings[this.section].get(name);
    if (listing && asks(listing.row, text)) this.note(listing);
  }

  /** Refuses the frame for a header whose row is a refused one. */
  refuse({ name }: Pick<HeaderValue, "name">): void {
    this.screen([this.profile.listings[this.section].get(name) as Listing]);
  }

  /** Reports all that was found, and then throws if any of it is refused. */
  screen(found: Found, destination?: string): void {
    for (const feature of found) this.note(feature);
    const first = found.find((feature): feature is Listing => feature.outcome === "refused");
    if (!first?.refusal) return;
    const what = first.kind === "destination" ? quote(destination ?? "") : `the header ${first.name}`;
    throw new ProtocolError(first.refusal, `Cannot use ${what}. ${first.advice}`);
  }

  /** Of the frame's headers `names`, those that ask for something that the server does not do. */
  protected foreignAmong(names: Iterable<string>, transaction: string | undefined): Found {
    const { listings, definition, settings } = this.profile;
    let found: Found = transaction && !settings.transactions ? [listings.SEND.get("transaction") as Listing] : NOTHING;
    for (const name of names) {
      const listing = name === "transaction" ? undefined : listings[this.section].get(name);
      if (listing?.isOff && asks(listing.row, this.get(name)?.text ?? "")) found = [...found, listing];
      else if (!listing && definition.foreignPrefixes?.some((prefix) => name.startsWith(prefix)))
        found = [...found, unknownHeader(name)];
    }
    return found;
  }

  /** Screens what was found among the headers together with what the destination uses, and reads the destination. */
  protected routeTo(text: string | undefined, use: DestinationUse, found: Found, maxBytes?: number): Route {
    const { naming, listings, definition } = this.profile;
    const limit = maxBytes ?? definition.limits.destinationBytes;
    const named = text && !exceedsBytes(text, limit) ? naming.cut(text, use) : undefined;
    const isOpaque = !named || named.pattern === "reply";
    const foreign = isOpaque
      ? []
      : [...listings.destination.values()].filter(({ isOff, row }) => isOff && !row.isOrdinary && row.isIn(named));
    // An unknown prefix also looks like no prefix, which would only confuse the report.
    const isRefused = foreign.some(({ refusal }) => refusal);
    this.screen([...found, ...foreign.filter(({ kind }) => !isRefused || kind !== "habit")], text);
    if (text === undefined)
      throw new ProtocolError("invalid destination", "The frame needs a destination header, such as /queue/orders.");
    if (text && !named) throw invalidDestination(text, `a destination may have ${limit} bytes at most`);
    return { destinations: naming.read(text, use), foreign };
  }

  /** Screens the frame's headers, where it has no destination. */
  protected screenHeaders(): void {
    this.screen(this.foreignAmong(this.frame.headers.keys(), this.frame.get("transaction")));
  }

  protected applyRows(rows: readonly HeaderRow<this>[]): void {
    for (const row of rows) {
      const value = row.read && this.get(row.name);
      if (value) row.read?.(value, this);
    }
  }
}

/** A draft of a frame that follows CONNECT. */
export abstract class ClientDraft extends Draft {
  readonly reader: FrameReader;

  constructor(reader: FrameReader, frame: RawFrame) {
    super(reader.profile, frame);
    this.reader = reader;
  }

  note(feature: Feature): void {
    this.reader.peer.note(feature);
  }
}

function asks(row: HeaderRow<never>, text: string): boolean {
  return row.asks ? row.asks.test(text) : !ASKS_NOTHING.test(text);
}
