import { Buffer } from "node:buffer";
import { channelOf, type WildcardUse } from "../../broker/channel-name.ts";
import type { Pattern } from "../../broker/message.ts";
import { quote } from "../../codec/frame.ts";
import { ProtocolError } from "../refusals.ts";
import type { ProfileSettings } from "../settings.ts";
import type { NameRow } from "../table.ts";
import { PREFIXES } from "./prefixes.ts";

export interface Destination {
  readonly pattern: Pattern | "reply";
  /** The broker's dotted name. For a /reply/ inbox, or an unresolved temporary destination, the name as written. */
  readonly channel: string;
  /** The destination as written, except that aliases such as `/amq/queue/` and `queue://` become the usual prefix. */
  readonly text: string;
  /** The part of `text` before the name. */
  readonly prefix: string;
  /** The exchange, if the destination was written with /exchange/. */
  readonly exchange?: string;
  /** True for /temp-queue/ and /temp-topic/, whose names mean a different channel on each connection. */
  readonly isLocal: boolean;
  /** Neither a prefix nor a routing type gave the pattern. */
  readonly isUntyped?: boolean;
  /** If true, each MESSAGE has `text` as its destination, although `channel` has a wildcard. */
  readonly isAlias?: boolean;
  /** The queue goes on existing while it is empty and unused. */
  readonly isKept?: boolean;
  /** For a queue that shares what is sent to another name: that name, which is kept as a queue too. */
  readonly address?: string | undefined;
  /** For a queue: the topic that it is to be bound to. */
  readonly topic?: string | undefined;
  /** For a name of the form `address::queue`: the queue. */
  readonly queue?: string | undefined;
}

export type RoutingType = "queues" | "events";

export interface Prefix {
  readonly pattern: Destination["pattern"];
  /** A MESSAGE has the pattern's usual prefix in its place. */
  readonly isAlias?: boolean;
}

export interface DestinationUse {
  readonly isSubscribing: boolean;
  readonly routingType?: RoutingType | undefined;
}

/** A destination, cut at the end of its prefix and not yet checked. */
export interface Named extends DestinationUse {
  readonly written: string;
  /** The known prefix that gave the pattern, or "". Stomp.Net adds a prefix to any name, so of several the last counts. */
  readonly lastPrefix: string;
  prefix: string;
  name: string;
  pattern: Destination["pattern"] | "none";
  use: WildcardUse;
}

type NameSettings = Pick<ProfileSettings, "looseNames" | "defaultPattern">;

/** Reads destinations by the rows of one table. */
export class Naming {
  readonly isLoose: boolean;
  /** The segments that are wildcards, and what each is in a filter. */
  readonly wildcards = new Map<string, string>();
  readonly #rows: readonly NameRow[];
  readonly #defaultPattern: Named["pattern"];
  readonly #prefixes = new Map<string, Prefix>();

  constructor(rows: readonly NameRow[], { looseNames, defaultPattern = "events" }: NameSettings) {
    this.isLoose = looseNames === true;
    this.#rows = rows;
    this.#defaultPattern = defaultPattern;
    for (const [pattern, all] of Object.entries(PREFIXES))
      for (const prefix of all) this.#prefixes.set(prefix, { pattern } as Prefix);
    for (const { name, prefix, wildcard } of rows) {
      if (prefix) this.#prefixes.set(name, prefix);
      if (wildcard) this.wildcards.set(name, wildcard);
    }
  }

  /** Accepts any text, because a frame that is refused for one feature is still reported for its others. */
  cut(written: string, { isSubscribing, routingType }: DestinationUse): Named {
    const prefixAt = (at: number): string | undefined =>
      [...this.#prefixes.keys()].find((prefix) => written.startsWith(prefix, at));
    let [lastPrefix, nameAt] = ["", 0];
    for (let prefix = prefixAt(0); prefix; prefix = lastPrefix === "/reply/" ? undefined : prefixAt(nameAt)) {
      lastPrefix = prefix;
      nameAt += prefix.length;
    }
    if (lastPrefix === "" && written.startsWith("/")) nameAt = 1;
    const known = this.#prefixes.get(lastPrefix);
    const pattern = known?.pattern ?? routingType ?? this.#defaultPattern;
    const prefix = known?.isAlias ? PREFIXES[known.pattern][0] : written.slice(0, nameAt);
    const use =
      isSubscribing && pattern === "events" ? "filter" : isSubscribing && pattern === "store" ? "refused" : "misplaced";
    return { written, lastPrefix, prefix, name: written.slice(nameAt), pattern, use, isSubscribing, routingType };
  }

  /** A list gives several destinations, and so does a name that stands for several channels. */
  read(text: string, use: DestinationUse): Destination[] {
    const list = text.startsWith("/reply/") ? undefined : this.#rows.find(({ split }) => split);
    const all = (list?.split?.(text, this) ?? [text]).flatMap((part) => this.#readOne(this.cut(part, use)));
    const distinct = new Map(all.toReversed().map((each) => [`${each.pattern} ${each.isLocal} ${each.channel}`, each]));
    return all.filter((each) => distinct.get(`${each.pattern} ${each.isLocal} ${each.channel}`) === each);
  }

  /** What `named` means if no row has more to say. */
  destinationOf(named: Named, channel = this.channelOf(named.name, named.use, named.written)): Destination {
    const { prefix, name, lastPrefix, routingType } = named;
    const pattern = named.pattern as Destination["pattern"];
    return {
      pattern,
      channel,
      text: prefix + name,
      prefix,
      isLocal: false,
      isUntyped: !lastPrefix && !routingType,
    };
  }

  /** Throws if the name is not valid. `written` is what the ERROR quotes. */
  channelOf(name: string, use: WildcardUse, written = name): string {
    const { channel, problem } = channelOf(name, this, use);
    if (!problem) return channel;
    throw invalidDestination(written, written.startsWith(" ") ? "there is a space after the header's colon" : problem);
  }

  #readOne(named: Named): readonly Destination[] {
    const { written, name, pattern } = named;
    if (pattern === "none")
      throw invalidDestination(
        written,
        "it must begin with /queue/, /topic/, /topic-store/, /command/, /query/ or /reply/",
      );
    if (name === "" || this.#prefixes.has(`${written}/`)) throw invalidDestination(written, "the name is empty");
    if (pattern === "reply") return [this.destinationOf(named, name)];
    for (const row of this.#rows) {
      const meant = row.read && row.isIn(named) ? row.read(named, this) : undefined;
      if (meant) return meant;
    }
    return [this.destinationOf(named)];
  }
}

export function invalidDestination(text: string, problem: string): ProtocolError {
  return new ProtocolError("invalid destination", `Cannot use ${quote(text)}: ${problem}.`);
}

/** Whether the text's UTF-8 form is longer than `limit`. */
export function exceedsBytes(text: string, limit: number): boolean {
  return text.length * 3 > limit && Buffer.byteLength(text) > limit;
}
