import type { ClientBroker } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import { TextTable } from "../codec/parser/text-table.ts";
import { Vocabulary } from "../codec/parser/vocabulary.ts";
import { type Listing, type Listings, listingsFor } from "./features.ts";
import { type Destination, Naming, type RoutingType } from "./names/destination.ts";
import { RESERVED_HEADERS, WATCHED_HEADERS } from "./reading/tags.ts";
import type { ProfileName, ProfileSettings } from "./settings.ts";
import { type Definition, NEVER, type Table } from "./table.ts";
import { DEFINITIONS, tableOf } from "./tables.ts";

export const MAX_ROUTES = 16_384;
const MAX_HEADER_NAMES = 256;

export interface ReadingSettings extends ProfileSettings {
  readonly profile: ProfileName;
  readonly maxAckTimeoutSeconds: number;
}

/** The `destination` of a SEND, read. Permissions are not part of it. */
export interface Route {
  readonly destinations: readonly Destination[];
  /** What the compatibility report lists for each use of the destination. */
  readonly foreign: readonly Listing[];
}

/** One server's profile, with its settings applied. All connections share it, except for each virtual host's `broker`. */
export class Profile {
  readonly definition: Definition;
  readonly settings: ReadingSettings;
  readonly broker: Pick<ClientBroker, "capabilities" | "declarations" | "queueRules">;
  readonly clock: Clock;
  readonly table: Table;
  readonly listings: Listings;
  readonly naming: Naming;
  /** The headers whose positions the parser notes, so that a SEND or an ACK need not decode all its headers. */
  readonly vocabulary: Vocabulary;
  readonly headerNames = new TextTable<string>(MAX_HEADER_NAMES);
  /** The row of the header by which a SEND can give its destination a routing type, if there is one. */
  readonly typeOnSend: Table["SEND"][number] | undefined;
  /** Routes, by the bytes of the `destination` header. A routing type changes their meaning, so each has its own. */
  readonly routes: Partial<Record<RoutingType | "untyped", TextTable<Route>>> = {};

  constructor(settings: ReadingSettings, broker: Profile["broker"], clock: Clock) {
    this.definition = DEFINITIONS[settings.profile];
    this.settings = settings;
    this.broker = broker;
    this.clock = clock;
    this.table = tableOf(settings.profile, settings);
    this.listings = listingsFor(settings.profile, settings, this.table);
    this.naming = new Naming(this.table.destination, settings);
    this.typeOnSend = this.table.SEND.find(({ routingType }) => routingType);
    const onSend = [...this.listings.SEND.values()].filter(({ isOff, row }) => !isOff || row.asks !== NEVER);
    const watched = onSend.map(({ name }) => name).filter((name) => !RESERVED_HEADERS.includes(name));
    const prefixes = this.definition.foreignPrefixes?.map((prefix) => `${prefix}*`) ?? [];
    this.vocabulary = new Vocabulary(RESERVED_HEADERS, [...WATCHED_HEADERS, ...watched, ...prefixes]);
  }
}
