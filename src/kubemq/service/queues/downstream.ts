import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type QueuesDownstreamRequest,
  QueuesDownstreamResponseSchema,
  QueuesDownstreamRequestType as Type,
} from "../../../../gen/kubemq_pb.ts";
import type { Lease } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { encode, type GrpcFrame, invalid } from "../../framing.ts";
import type { MethodContext, StreamHandler } from "../calls/methods.ts";
import { queueMessageOf } from "../convert.ts";
import { errorFields } from "../errors.ts";
import { checkQueueName } from "../validation.ts";
import { type LeasedMessage, QueueReader } from "./reader.ts";
import { deliverAndAck } from "./receive.ts";
import { DownstreamTransaction, type DownstreamTransactions } from "./transaction.ts";

/** KubeMQ's defaults for a Get. SDKs that send 0 depend on them. */
const MIN_WAIT_MS = 1000;
const DEFAULT_MAX_ITEMS = 200_000;

type ReplyFields = MessageInitShape<typeof QueuesDownstreamResponseSchema>;

const SETTLEMENTS: ReadonlyMap<Type, { verb: "ack" | "nack" | "requeue" | "release"; all: boolean }> = new Map([
  [Type.AckAll, { verb: "ack", all: true }],
  [Type.AckRange, { verb: "ack", all: false }],
  [Type.NAckAll, { verb: "nack", all: true }],
  [Type.NAckRange, { verb: "nack", all: false }],
  [Type.ReQueueAll, { verb: "requeue", all: true }],
  [Type.ReQueueRange, { verb: "requeue", all: false }],
  [Type.CloseByClient, { verb: "release", all: true }],
]);

/**
 * A `QueuesDownstream` stream. A verdict takes effect on arrival, even while a Get waits, and gets no reply if it
 * succeeds. Every reply waits until the earlier verdicts are on disk, so a client can use any reply as their receipt.
 */
export class DownstreamHandler implements StreamHandler<QueuesDownstreamRequest> {
  readonly #context: MethodContext;
  readonly #transactions: DownstreamTransactions;
  readonly #waiting = new Set<QueueReader>();
  /** The last Get's reader. It stays subscribed, so the queue keeps this consumer's turn and its read-ahead. */
  #idle: QueueReader | undefined;
  #settled: Promise<unknown> = Promise.resolve();

  constructor(context: MethodContext, transactions: DownstreamTransactions) {
    this.#context = context;
    this.#transactions = transactions;
  }

  receive(request: QueuesDownstreamRequest): Promise<void> {
    const isGet = request.RequestTypeData === Type.Get;
    const earlier = this.#settled;
    const work = (isGet ? this.#get(request, earlier) : this.#manage(request, earlier)).catch(async (error) => {
      await earlier;
      this.#context.call.writer.add(reply(request, errorFields(error)));
    });
    if (!isGet) this.#settled = work.catch(() => {});
    return work;
  }

  finish(): void {
    for (const reader of this.#waiting) reader.hurry();
  }

  async #get(request: QueuesDownstreamRequest, earlier: Promise<unknown>): Promise<void> {
    const { broker, call } = this.#context;
    const { reader, taken } = await this.#take(request);
    await earlier;
    const leases = taken.map(({ lease }) => lease);
    if (call.stopped) {
      for (const lease of leases) lease.release();
      return;
    }
    const Messages = taken.map(({ message }) => queueMessageOf(message, broker));
    if (request.AutoAck || taken.length === 0) {
      return deliverAndAck(call, reply(request, { TransactionId: crypto.randomUUID(), Messages }), leases);
    }
    const { id } = new DownstreamTransaction(taken, reader, this.#context, this.#transactions);
    call.writer.add(reply(request, { TransactionId: id, Messages }));
  }

  async #take({
    ClientID,
    Channel,
    MaxItems,
    WaitTimeout,
    AutoAck,
  }: QueuesDownstreamRequest): Promise<{ reader: QueueReader; taken: LeasedMessage[] }> {
    const { caller } = this.#context;
    try {
      caller.goesBy(ClientID);
      checkQueueName(Channel);
      caller.require("read", "queues", Channel);
    } catch (error) {
      caller.auditRefusal("subscription.error", "queues", Channel, error);
      throw error;
    }
    const reader = this.#idle?.channel === Channel ? this.#idle : new QueueReader(Channel, this.#context);
    if (reader === this.#idle) this.#idle = undefined;
    this.#waiting.add(reader);
    const taken = await reader
      .take(MaxItems > 0 ? MaxItems : DEFAULT_MAX_ITEMS, Math.max(WaitTimeout, MIN_WAIT_MS), AutoAck)
      .finally(() => this.#waiting.delete(reader));
    this.#idle?.close();
    this.#idle = reader;
    return { reader, taken };
  }

  async #manage(request: QueuesDownstreamRequest, earlier: Promise<unknown>): Promise<void> {
    const { call, caller } = this.#context;
    const { RequestTypeData: type, SequenceRange } = request;
    const named = this.#transactions.get(request.RefTransactionId);
    const transaction = named?.owner === caller.scope ? named : undefined;
    const settlement = SETTLEMENTS.get(type);
    if (!settlement && type !== Type.ActiveOffsets && type !== Type.TransactionStatus) throw invalid("request unknown");
    if (!transaction && type !== Type.CloseByClient && type !== Type.TransactionStatus) {
      // The verdict is too late to apply, but it shows that the client is slow rather than not acknowledging.
      if (settlement) call.peer.traffic.noteAnswer();
      throw invalid("transaction is completed or transaction id not found");
    }
    if (!settlement) {
      const state = { ActiveOffsets: transaction?.sequences, TransactionComplete: !transaction };
      await earlier;
      return call.writer.add(reply(request, state));
    }

    const { verb, all } = settlement;
    if (!all && SequenceRange.length === 0) throw invalid(`cannot ${verb} empty list of of offsets`);
    if (verb === "requeue") {
      checkQueueName(request.ReQueueChannel);
      caller.require("write", "queues", request.ReQueueChannel);
    }
    const end = (lease: Lease): Confirmation =>
      verb === "requeue" ? lease.moveTo(request.ReQueueChannel) : lease[verb]();
    const ending = verb === "release" ? "returned" : "answered";
    const outcome = transaction?.settle(all ? transaction.sequences : SequenceRange, end, ending);
    await Promise.all([earlier, ...(outcome?.confirmations ?? [])]);
    if (outcome?.unknown !== undefined) throw invalid(`invalid ${verb} sequence id ${outcome.unknown}`);
  }
}

function reply(
  { RequestID, RequestTypeData, RefTransactionId }: QueuesDownstreamRequest,
  fields: ReplyFields,
): GrpcFrame {
  return encode(QueuesDownstreamResponseSchema, {
    TransactionId: RefTransactionId,
    RefRequestId: RequestID,
    RequestTypeData,
    ...fields,
  });
}
