import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type QueuesDownstreamRequestSchema,
  type QueuesDownstreamResponse,
  QueuesDownstreamRequestType as Type,
} from "../../../../gen/kubemq_pb.ts";
import { type Deferred, defer } from "../../../broker/confirmation.ts";
import { withTimeout } from "../../../broker/primitives/timers.ts";
import type { ClientCall } from "../link/connection.ts";
import type { KubemqLink } from "../link/link.ts";

/** The least that KubeMQ waits. A longer wait would hold up other consumers, who share its internal clients. */
export const POLL_MS = 1000;
/** For a reply that never comes although the link is sound. A Get can wait in line behind those of other programs. */
const LOST_REPLY_MS = 120_000;
/** KubeMQ keeps every finished transaction in memory, bodies and all, until its stream ends. */
const MAX_TRANSACTIONS = 512;
const MAX_BYTES = 16 * 1024 * 1024;

export type DownstreamRequest = MessageInitShape<typeof QueuesDownstreamRequestSchema>;

/**
 * One QueuesDownstream stream. It serves one transaction at a time, because KubeMQ handles a stream in order and an ack
 * would wait behind a Get. It never owes us two replies: if the link broke then, KubeMQ would block on the second for
 * good, with the transaction's messages in hand.
 */
export class DownstreamClient {
  /** Resolves when the stream has ended, for whatever reason. KubeMQ then puts unsettled messages back. */
  readonly ended: Promise<void>;
  readonly #link: KubemqLink;
  readonly #call: ClientCall;
  #outgoing: DownstreamRequest[] = [];
  #written = defer();
  #awaited: (Deferred<QueuesDownstreamResponse> & { id: string }) | undefined;
  #complaint: string | undefined;
  #failure: unknown;
  #requests = 0;
  #transactions = 0;
  #bytes = 0;

  constructor(link: KubemqLink) {
    this.#link = link;
    this.#call = link.open();
    this.ended = this.#read();
  }

  get isOpen(): boolean {
    return this.#failure === undefined;
  }

  get isWorn(): boolean {
    return this.#transactions >= MAX_TRANSACTIONS || this.#bytes >= MAX_BYTES;
  }

  /** Never with AutoAck, which would lose the messages along with a lost reply. */
  async get(Channel: string, MaxItems: number): Promise<QueuesDownstreamResponse> {
    const reply = await this.#ask({ RequestTypeData: Type.Get, Channel, MaxItems, WaitTimeout: POLL_MS });
    if (reply.IsError) throw new Error(reply.Error);
    this.#transactions++;
    for (const { Body } of reply.Messages) this.#bytes += Body.length;
    // If all that KubeMQ found had expired, it leaves the transaction open, and that would capture messages.
    if (reply.Messages.length === 0 && reply.TransactionId && !reply.TransactionComplete) {
      this.#write({ RequestTypeData: Type.CloseByClient, RefTransactionId: reply.TransactionId }, "tidy");
    }
    return reply;
  }

  /** KubeMQ answers these requests only to refuse them, so a question that it always answers goes after them. */
  async settle(RefTransactionId: string, requests: DownstreamRequest[]): Promise<void> {
    for (const request of requests) this.#write({ ...request, RefTransactionId }, "settle");
    await this.#ask({ RequestTypeData: Type.ActiveOffsets, RefTransactionId });
    if (this.#complaint === undefined) return;
    this.#link.log.warn("KubeMQ refused to settle a queue message", { reason: this.#complaint });
    throw new Error(this.#complaint);
  }

  close(): void {
    this.#end(new Error("the stream was closed"));
    // The half-close goes first, but it does not end the stream.
    setImmediate(this.#call.cancel);
  }

  #write(request: DownstreamRequest, RequestID: string): void {
    this.#outgoing.push({ ...request, RequestID, ClientID: this.#link.clientId });
    this.#written.resolve();
  }

  #ask(request: DownstreamRequest): Promise<QueuesDownstreamResponse> {
    if (!this.isOpen) return Promise.reject(this.#failure);
    this.#awaited = { ...defer<QueuesDownstreamResponse>(), id: String(++this.#requests) };
    this.#write(request, this.#awaited.id);
    return withTimeout(
      this.#link.clock,
      LOST_REPLY_MS,
      this.#awaited.promise,
      () => new Error("KubeMQ did not answer"),
    );
  }

  async *#requestStream(): AsyncIterable<DownstreamRequest> {
    while (this.isOpen) {
      const requests = this.#outgoing;
      this.#outgoing = [];
      this.#written = defer();
      yield* requests;
      await this.#written.promise;
    }
  }

  async #read(): Promise<void> {
    const { client, signal } = this.#call;
    try {
      for await (const reply of client.queuesDownstream(this.#requestStream(), { signal })) {
        if (reply.RequestTypeData === Type.CloseByServer) break;
        if (reply.RefRequestId === this.#awaited?.id) {
          this.#awaited.resolve(reply);
          this.#awaited = undefined;
        } else if (reply.IsError && reply.RefRequestId === "settle") this.#complaint = reply.Error;
      }
      this.#end(new Error("KubeMQ ended the stream"));
    } catch (error) {
      this.#end(error);
    }
    this.#call.cancel();
  }

  #end(failure: unknown): void {
    this.#failure ??= failure;
    this.#awaited?.reject(this.#failure);
    this.#written.resolve();
  }
}
