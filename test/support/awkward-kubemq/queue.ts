// A queue as the community server keeps it: a log, read by a group whose members are the open transactions.
import { create } from "@bufbuild/protobuf";
import { type QueueMessage, QueueMessageAttributesSchema } from "../../../gen/kubemq_pb.ts";

export const nowNs = () => BigInt(Date.now()) * 1_000_000n;

export class Member {
  /** Everything handed to it, shown to the client or not. */
  pending = new Set<number>();
  /** Taken over from a member that left, and due to be handed on. */
  inherited = new Set<number>();
  shown = new Map<number, QueueMessage>();
  accepting = true;
  closed = false;
  timer?: ReturnType<typeof setTimeout>;
  onFull = () => {};
  window: number;

  constructor(window: number) {
    this.window = window;
  }
}

export class AwkwardQueue {
  log: QueueMessage[] = [];
  /** So many of the next acks are lost, as on a busy server whose closing of a transaction overtakes them. */
  losesAcks = 0;
  #handedOut = 0;
  #members: Member[] = [];
  /** What the last member to leave had not settled. */
  #orphans: number[] = [];
  #handOverMs: number;

  constructor(handOverMs: number) {
    this.#handOverMs = handOverMs;
  }

  get depth() {
    const pending = this.#members.reduce((sum, member) => sum + member.pending.size, 0);
    return this.log.length - this.#handedOut + this.#orphans.length + pending;
  }

  get figures() {
    const [Sent, members] = [BigInt(this.log.length), BigInt(this.#members.length || 1)];
    const Delivered = BigInt(this.#handedOut) * members;
    return { Waiting: BigInt(this.depth), Sent, LastSequence: Sent, Delivered, Subscribers: members };
  }

  get openTransactions() {
    return this.#members.length;
  }

  append(message: QueueMessage) {
    const Attributes = create(QueueMessageAttributesSchema, {
      ReceiveCount: message.Attributes?.ReceiveCount,
      Sequence: BigInt(this.log.length + 1),
      Timestamp: nowNs(),
    });
    this.log.push({ ...message, Attributes } as QueueMessage);
    this.#dispatch();
  }

  join(member: Member) {
    this.#members.push(member);
    for (const sequence of this.#orphans.splice(0)) this.#hand(member, sequence);
    this.#dispatch();
  }

  /** The room that this makes is filled at once, with a message that the client is never shown. */
  ack(member: Member, sequence: number) {
    if (this.losesAcks > 0) this.losesAcks--;
    else member.pending.delete(sequence);
    member.shown.delete(sequence);
    this.#dispatch();
  }

  leave(member: Member) {
    if (member.closed) return;
    member.closed = true;
    clearTimeout(member.timer);
    this.#members = this.#members.filter((each) => each !== member);
    const left = [...member.pending].sort((a, b) => a - b);
    if (this.#members.length === 0) this.#orphans = left;
    else
      for (const [index, sequence] of left.entries())
        this.#inherit(this.#members[index % this.#members.length], sequence);
  }

  #inherit(heir: Member, sequence: number) {
    heir.pending.add(sequence);
    heir.inherited.add(sequence);
    clearTimeout(heir.timer);
    heir.timer = setTimeout(() => this.#handOn(heir), this.#handOverMs).unref();
  }

  /** The real server does not try again: if no Get is waiting just then, they stay until the heir closes. */
  #handOn(heir: Member) {
    const waiting = this.#members.filter((each) => each.accepting);
    if (waiting.length === 0) {
      heir.timer = setTimeout(() => this.#handOn(heir), this.#handOverMs).unref();
      return;
    }
    for (const sequence of [...heir.inherited].sort((a, b) => a - b)) {
      heir.inherited.delete(sequence);
      heir.pending.delete(sequence);
      this.#hand(leastLoaded(waiting), sequence);
    }
  }

  #dispatch() {
    while (this.#handedOut < this.log.length) {
      const member = leastLoaded(this.#members.filter((each) => each.pending.size - each.inherited.size < each.window));
      if (!member) return;
      this.#hand(member, ++this.#handedOut);
    }
  }

  #hand(member: Member, sequence: number) {
    member.pending.add(sequence);
    if (!member.accepting) return;
    member.shown.set(sequence, this.log[sequence - 1]);
    if (member.shown.size < member.window) return;
    member.accepting = false;
    member.onFull();
  }
}

function leastLoaded(members: Member[]) {
  return members.toSorted((a, b) => a.pending.size - b.pending.size)[0];
}
