// A profile is a table of its broker's headers and names. The parser's vocabulary, the refusals, the compatibility report,
// the manual's tables and the scripts that are played to the real broker all come from these rows.

import type { Message, QueuedMessage, QueuePolicy } from "../broker/message.ts";
import type { QueueSettings } from "../broker/queues/settings.ts";
import type { Header } from "../codec/encoder.ts";
import type { Destination, Named, Naming, Prefix, RoutingType } from "./names/destination.ts";
import type { NackDraft } from "./reading/answer.ts";
import type { ConnectDraft } from "./reading/connect.ts";
import type { SendDraft } from "./reading/send.ts";
import type { SubscribeDraft, UnsubscribeDraft } from "./reading/subscribe.ts";
import type { HeaderValue } from "./reading/value.ts";
import type { Refusal } from "./refusals.ts";
import type { ProfileSettings, Switch } from "./settings.ts";

export interface Row {
  readonly name: string;
  readonly treatment: "acted on" | "harmless" | "refused";
  /** What it does here, or what to do instead if it is refused. The manual, the report and ERRORs show this text. */
  readonly about: string;
  /** Values of the header, or whole destinations. `orders` and `mail` stand for any two names. */
  readonly examples: readonly string[];
  /** The row is left out if this setting is false. */
  readonly setting?: Switch;
  /** If set, a profile that lacks the row refuses it, since passing over it would lose messages in silence. */
  readonly elsewhere?: { readonly refusal: Refusal; readonly instead: string };
  /** It is ordinary STOMP, so the report lists it but does not advise a profile for it. */
  readonly isHabit?: boolean;
}

export interface HeaderRow<Draft> extends Row {
  /** The values that ask for something, and so are reported or refused. By default, all but "", 0 and false. */
  readonly asks?: RegExp;
  /** The part of a message's policy that the header gives. */
  readonly sets?: keyof QueuePolicy;
  /** The pattern of a destination that has no prefix. It is asked before the destination is read. */
  routingType?(value: HeaderValue): RoutingType | undefined;
  /** Writes the header's meaning into the command. A SEND's rows run in the frame's order, others in the table's. */
  read?(value: HeaderValue, draft: Draft): void;
}

export interface NameRow extends Row {
  /** Whether a destination has this form. */
  isIn(named: Named): boolean;
  /** The form is in common use under every profile, so it is never reported. */
  readonly isOrdinary?: boolean;
  /** Set if the row's name is a prefix. */
  readonly prefix?: Prefix;
  /** Set if the row's name is a wildcard: what it is in a filter. */
  readonly wildcard?: string;
  /** Cuts a header into the destinations that it lists. */
  split?(text: string, naming: Naming): string[];
  /** Changes `named` for the rows that follow, or returns all that it means. */
  read?(named: Named, naming: Naming): readonly Destination[] | undefined;
}

export interface Table {
  readonly CONNECT: readonly HeaderRow<ConnectDraft>[];
  readonly destination: readonly NameRow[];
  readonly SEND: readonly HeaderRow<SendDraft>[];
  readonly SUBSCRIBE: readonly HeaderRow<SubscribeDraft>[];
  readonly UNSUBSCRIBE: readonly HeaderRow<UnsubscribeDraft>[];
  readonly NACK: readonly HeaderRow<NackDraft>[];
  /** What no header asks for. */
  readonly habit: readonly Row[];
}

export type Section = keyof Table;
export const SECTIONS = ["CONNECT", "destination", "SEND", "SUBSCRIBE", "UNSUBSCRIBE", "NACK", "habit"] as const;

/** One broker that we stand in for. */
export interface Definition {
  /** How the broker names itself in CONNECTED. Some libraries choose their dialect by that. */
  readonly product?: string;
  readonly defaults: Partial<ProfileSettings>;
  readonly limits: Limits;
  /** If undefined, a connection's subscriptions to a queue share one small prefetch. */
  readonly prefetches?: { readonly usual: number; readonly most: number };
  /** CONNECTED states the heart-beat intervals that were agreed, and not our offer. */
  readonly followsHeartBeats?: boolean;
  /** The RECEIPT of a SEND in a transaction comes with the COMMIT. */
  readonly holdsReceipts?: boolean;
  /** Headers that begin so are reported even if no table has them. */
  readonly foreignPrefixes?: readonly string[];
  readonly messages: MessageHabits;
  /** A row replaces the one of the same name that all profiles have. */
  table(settings: ProfileSettings): Partial<Table>;
  /** These two run after the rows. */
  onSend?(draft: SendDraft): void;
  afterSubscribe?(draft: SubscribeDraft): void;
  /** These three run before the rows. */
  onSubscribe?(draft: SubscribeDraft): void;
  onUnsubscribe?(draft: UnsubscribeDraft): void;
  onNack?(draft: NackDraft): void;
}

export interface Limits {
  readonly headers: number;
  readonly headBytes: number;
  readonly destinationBytes: number;
  /** For the application's own headers on a SEND. */
  readonly tags: number;
  readonly tagBytes: number;
  /** Whether few events wait for a stalled reader. If not, only their bytes are limited. */
  readonly countsWaitingEvents: boolean;
}

/** What a MESSAGE carries. */
export interface MessageHabits {
  /** A queue message has the same `message-id` on every delivery. */
  readonly hasStableIds?: boolean;
  /** A message whose SEND had no `content-length` gets none, which means text to JMS clients. It may hold for STOMP 1.0 alone. */
  readonly marksText?: boolean | "1.0";
  /** A STOMP 1.1 subscriber gets a header that holds a line feed. */
  readonly escapesLineFeeds?: boolean;
  /** A message that was routed from a topic has that topic as its `destination`. */
  readonly showsTopic?: boolean;
  /** A dead letter no longer has these headers of its sender's. */
  readonly lostInDeath?: readonly string[];
  /** Every first delivery has these. */
  readonly firstDelivery?: readonly Header[];
  /** The broker's own headers for a message that comes again, is a dead letter, or came from a topic. */
  historyOf?(
    message: Message & Pick<QueuedMessage, "deliveries">,
    queue: QueueSettings,
    settings: ProfileSettings,
  ): Header[];
}

/** For `asks`: the header is never reported. */
export const NEVER = /$./;
export const ALWAYS = /^/;

export function acts<Draft>(
  name: string,
  examples: readonly string[],
  about: string,
  read: HeaderRow<Draft>["read"],
  more?: Partial<HeaderRow<Draft>>,
): HeaderRow<Draft> {
  return { name, treatment: "acted on", about, examples, read, ...more };
}

export function harmless(name: string, examples: readonly string[], about: string, asks?: RegExp): HeaderRow<unknown> {
  return { name, treatment: "harmless", about, examples, asks };
}

export function refused(name: string, examples: readonly string[], about: string, asks?: RegExp): HeaderRow<unknown> {
  return { name, treatment: "refused", about, examples, asks };
}

export function habit(name: string, about: string, treatment: Row["treatment"] = "acted on"): Row {
  return { name, treatment, about, examples: [], isHabit: true };
}

export function form(
  name: string,
  examples: readonly string[],
  about: string,
  isIn: NameRow["isIn"],
  more?: Partial<NameRow>,
): NameRow {
  return { name, treatment: "acted on", about, examples, isIn, ...more };
}
