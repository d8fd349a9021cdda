import type { EventReceiver } from "../../broker/broker.ts";
import type { Message } from "../../broker/message.ts";
import type { Link } from "../link.ts";
import { LARGE_BODY_BYTES } from "../output/outbox.ts";
import type { SubscriptionStatus } from "../status.ts";
import { Subscription, type SubscriptionBasics } from "./subscription.ts";

/** The bound while events wait for a RECEIPT rather than for a slow reader. */
const MAX_EVENTS_BEHIND_RECEIPT = 10_000;
/** Roughly what a waiting event costs besides its body. */
const EVENT_OVERHEAD_BYTES = 512;

interface WaitingEvent {
  readonly message: Message;
  /** The connection sent it itself, and the SEND's RECEIPT goes first. */
  awaitsReceipt: boolean;
}

/** At most once: a reader that falls too far behind loses events, and never holds up a publisher. */
export class EventSubscription extends Subscription implements EventReceiver {
  readonly #backlog: WaitingEvent[] = [];
  #dropped = 0;

  constructor(link: Link, basics: SubscriptionBasics, group: string) {
    super(link, basics);
    this.attach(link.services.broker.subscribeToEvents(basics.destination.channel, group, this));
  }

  deliver(message: Message): boolean {
    const { principal, receipts } = this.link;
    if (!principal.may("read", "events", message.channel)) return false;
    const awaitsReceipt = receipts.current !== undefined;
    if (this.#backlog.length === 0 && !awaitsReceipt && this.canWrite()) this.writer.write(message, "");
    else if (this.#backlogIsFull()) this.#drop();
    else this.#keep(message, awaitsReceipt);
    return true;
  }

  resume(): void {
    for (let next = this.#backlog[0]; next && !next.awaitsReceipt && this.canWrite(); next = this.#backlog[0]) {
      this.#backlog.shift();
      this.writer.write(next.message, "");
      this.#release(next.message);
    }
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), dropped: this.#dropped };
  }

  override close(): void {
    super.close();
    for (const { message } of this.#backlog.splice(0)) this.#release(message);
  }

  #backlogIsFull(): boolean {
    const { length } = this.#backlog;
    if (this.link.host.account.overdrawn) return true;
    if (length < this.link.services.settings.subBuffSize) return false;
    return length >= MAX_EVENTS_BEHIND_RECEIPT || !this.link.outbox.hasRoom();
  }

  #drop(): void {
    const { traffic, counters, services, client } = this.link;
    this.#dropped++;
    traffic.dropped++;
    counters.droppedEvents++;
    counters.operations.deliver.error++;
    services.telemetry.warn("losing events", client, this.destination.text);
  }

  #keep(message: Message, awaitsReceipt: boolean): void {
    const { host, traffic, receipts } = this.link;
    const large = message.body.length >= LARGE_BODY_BYTES;
    // A small body is a view that would keep its publisher's whole read alive.
    const event = { message: large ? message : { ...message, body: new Uint8Array(message.body) }, awaitsReceipt };
    this.#backlog.push(event);
    if (large) host.account.share(message.body);
    traffic.heldBytes += privateBytesOf(message);
    host.updateAccount();
    if (!awaitsReceipt) return;
    receipts.afterwards(() => {
      event.awaitsReceipt = false;
      this.resume();
    });
  }

  #release(message: Message): void {
    if (message.body.length >= LARGE_BODY_BYTES) this.link.host.account.unshare(message.body);
    this.link.traffic.heldBytes -= privateBytesOf(message);
  }
}

function privateBytesOf({ body }: Message): number {
  return EVENT_OVERHEAD_BYTES + (body.length < LARGE_BODY_BYTES ? body.length : 0);
}
