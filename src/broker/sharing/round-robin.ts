import { BoundedMap } from "../primitives/bounded-map.ts";

/** Bounded, because a failed message may never come back: another gateway may take it, or an operator remove it. */
const MAX_REMEMBERED_FAILURES = 4096;

/** Consumers that share a channel take turns. One that has no room leaves the line until it joins again. */
export class RoundRobin<Member, MessageKey = never> {
  readonly #roomOf: (member: Member) => number;
  /** The next in turn is first. */
  readonly #line: Member[] = [];
  readonly #inLine = new Set<Member>();
  #failedBy: Map<MessageKey, Member> | undefined;

  constructor(roomOf: (member: Member) => number = () => 1) {
    this.#roomOf = roomOf;
  }

  /** Adds the member to the end of the line. Returns false if the member was in the line already. */
  join(member: Member): boolean {
    if (this.#inLine.has(member)) return false;
    this.#inLine.add(member);
    this.#line.push(member);
    return true;
  }

  leave(member: Member): void {
    if (this.#inLine.delete(member)) this.#line.splice(this.#line.indexOf(member), 1);
  }

  noteFailure(message: MessageKey, member: Member): void {
    this.#failedBy ??= new BoundedMap(MAX_REMEMBERED_FAILURES);
    this.#failedBy.set(message, member);
  }

  /** Returns the member whose turn it is. The member that last failed `message` gets it only if no other has room. */
  take(message?: MessageKey): Member | undefined {
    const member = this.#rotate();
    if (member === undefined || message === undefined || !this.#failedBy) return member;
    const failedIt = this.#failedBy.get(message) === member;
    this.#failedBy.delete(message);
    return failedIt ? this.#rotate() : member;
  }

  /** Offers a message to one member after another, until one accepts it. Returns false if none does. */
  offer(accepts: (member: Member) => boolean): boolean {
    for (let left = this.#line.length; left > 0; left--) {
      const member = this.#rotate();
      if (member !== undefined && accepts(member)) return true;
    }
    return false;
  }

  /** The total room of the members in line, or of those that `counts` accepts. The sum stops at `enough`. */
  room(enough: number, counts?: (member: Member) => boolean): number {
    let total = 0;
    this.#first();
    for (const member of this.#line) {
      if (counts && !counts(member)) continue;
      total += Math.max(this.#roomOf(member), 0);
      if (total >= enough) return enough;
    }
    return total;
  }

  #first(): Member | undefined {
    const line = this.#line;
    while (line.length > 0 && this.#roomOf(line[0] as Member) <= 0) this.#inLine.delete(line.shift() as Member);
    return line[0];
  }

  #rotate(): Member | undefined {
    const member = this.#first();
    if (this.#line.length > 1) this.#line.push(this.#line.shift() as Member);
    return member;
  }
}
