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

/** A Get's wait, which is the shortest that KubeMQ allows. A waiting Get occupies a client that consumers share. */
export const POLL_MS = 1000;
/** When to give up on a reply although the link is up. It is long, since a Get can wait behind other programs' Gets. */
const LOST_REPLY_MS = 120_000;
/** KubeMQ keeps a stream's finished transactions and bodies in memory, so a stream is replaced at these limits. */
const MAX_TRANSACTIONS = 512;
const MAX_BYTES = 16 * 1024 * 1024;

export type DownstreamRequest = MessageInitShape<typeof QueuesDownstreamRequestSchema>;

/**
 * One QueuesDownstream stream. It serves one transaction at a time, because KubeMQ handles a stream in order and an ack
 * would wait behind a Get. Only one request at a time awaits a reply: if the link broke with two replies due, KubeMQ
 * would block on the second for good, and never release the transaction's messages.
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

  /** A Get never uses AutoAck, because a lost reply would then lose its messages. */
  async get(Channel: string, MaxItems: number): Promise<QueuesDownstreamResponse> {
    const reply = await this.#ask({ RequestTypeData: Type.Get, Channel, MaxItems, WaitTimeout: POLL_MS });
    if (reply.IsError) throw new Error(reply.Error);
    this.#transactions++;
    for (const { Body } of reply.Messages) this.#bytes += Body.length;
    // If every message that KubeMQ found had expired, the empty transaction stays open and would hide new messages.
    if (reply.Messages.length === 0 && reply.TransactionId && !reply.TransactionComplete) {
      this.#write({ RequestTypeData: Type.CloseByClient, RefTransactionId: reply.TransactionId }, "tidy");
    }
    return reply;
  }

  /** KubeMQ replies to a verdict only to refuse it. So ActiveOffsets follows, and its reply confirms the verdicts. */
  async settle(RefTransactionId: string, requests: DownstreamRequest[]): Promise<void> {
    for (const request of requests) this.#write({ ...request, RefTransactionId }, "settle");
    await this.#ask({ RequestTypeData: Type.ActiveOffsets, RefTransactionId });
    if (this.#complaint === undefined) return;
    this.#link.log.warn("KubeMQ refused to settle a queue message", { reason: this.#complaint });
    throw new Error(this.#complaint);
  }

  close(): void {
    this.#end(new Error("the stream was closed"));
    // Cancelling before the half-close can crash KubeMQ, but the half-close alone does not end the stream.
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
