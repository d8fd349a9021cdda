import { createHash } from "node:crypto";
import { SENDER } from "../../broker/queues/header-names.ts";
import { Tags } from "../../broker/tags.ts";
import type { Version } from "../../codec/dialect.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { Collector, PlainCommand } from "../commands.ts";
import type { Feature } from "../features.ts";
import type { Destination } from "../names/destination.ts";
import type { Profile } from "../profile.ts";
import { ProtocolError } from "../refusals.ts";
import { answerOf, NackDraft } from "./answer.ts";
import { SendDraft } from "./send.ts";
import { SubscribeDraft, UnsubscribeDraft } from "./subscribe.ts";

/** What a profile needs to know of the client whose frames it reads. */
export interface Peer {
  readonly id: string;
  readonly version: Version;
  /** The `client-id` of its CONNECT, or "". */
  readonly givenId: string;
  /** Who it logged in as, or "". */
  readonly identity: string;
  readonly mayImpersonate?: boolean;
  /** Lists a feature in the compatibility report. */
  note(feature: Feature): void;
  subscriptionWith(id: string): { readonly destination: Destination; readonly collector?: Collector } | undefined;
}

/** Turns one connection's frames into commands. */
export class FrameReader {
  readonly profile: Profile;
  readonly peer: Peer;
  /** Added to all that the connection sends, once it has a subscription that skips its own messages. */
  senderMark: Tags | undefined = undefined;

  constructor(profile: Profile, peer: Peer) {
    this.profile = profile;
    this.peer = peer;
  }

  /** Throws to refuse the frame, or `Postponed`. */
  read(frame: RawFrame): PlainCommand {
    const { command } = frame;
    if (command === "SEND") return new SendDraft(this, frame).read();
    if (command === "SUBSCRIBE") return new SubscribeDraft(this, frame).read();
    if (command === "UNSUBSCRIBE") return new UnsubscribeDraft(this, frame).read();
    if (command === "NACK") return new NackDraft(this, frame).read();
    const transaction = frame.get("transaction") || undefined;
    const isTransactional = command === "BEGIN" || command === "COMMIT" || command === "ABORT";
    if ((isTransactional || transaction) && !this.profile.settings.transactions)
      new SendDraft(this, frame).refuse({ name: "transaction" });
    if (command === "ACK") return answerOf(frame, "ack", transaction);
    if (command === "DISCONNECT") return { kind: "disconnect" };
    if (command === "CONNECT" || command === "STOMP")
      throw new ProtocolError("malformed frame", "This connection has already sent its CONNECT.");
    if (!isTransactional) throw new ProtocolError("malformed frame", `Only a server sends ${command}.`);
    if (!transaction) throw new ProtocolError("invalid transaction", `${command} needs a transaction header.`);
    return { kind: command === "BEGIN" ? "begin" : command === "COMMIT" ? "commit" : "abort", transaction };
  }

  /** Reports ordinary use that another profile would treat differently. */
  noteHabit(name: string): void {
    const listing = this.profile.listings.habit.get(name);
    if (listing?.isOff) this.peer.note(listing);
  }

  /** Marks all that the connection sends from now on, and returns the mark. A client's connections share one. */
  markSends(as: "connection" | "client"): string {
    const { id, givenId, identity } = this.peer;
    const mark = createHash("sha256")
      .update(JSON.stringify([identity, (as === "client" && givenId) || id]))
      .digest("hex")
      .slice(0, 16);
    this.senderMark = Tags.of([[SENDER, mark]]);
    return mark;
  }
}

/** The id that the frame's RECEIPT, or the ERROR that refuses it, must have. */
export function receiptOf(frame: RawFrame): string | undefined {
  return frame.get("receipt");
}
