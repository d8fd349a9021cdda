import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type StreamQueueMessagesRequest,
  StreamQueueMessagesResponseSchema,
  StreamRequestType as Type,
} from "../../../../gen/kubemq_pb.ts";
import type { Lease } from "../../../broker/broker.ts";
import type { Cancel } from "../../../broker/clock.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { TIMED_OUT } from "../../../broker/queues/disposition.ts";
import { encode, invalid } from "../../framing.ts";
import { MAX_POLICY_SECONDS } from "../../protocol.ts";
import type { MethodContext, StreamHandler } from "../calls/methods.ts";
import { queueMessageOf } from "../convert.ts";
import { errorFields, kubemqError } from "../errors.ts";
import type { DeliveryEnding } from "../traffic.ts";
import { checkQueueName, checkRange, waitMsOf } from "../validation.ts";
import { type LeasedMessage, QueueReader } from "./reader.ts";
import { sendQueueMessage } from "./send.ts";

const DEFAULT_VISIBILITY_MS = 60_000;

type Correlation = Pick<StreamQueueMessagesRequest, "RequestID" | "StreamRequestTypeData">;

interface HeldMessage {
  readonly reader: QueueReader;
  readonly lease: Lease;
  readonly sequence: bigint;
  cancelTimer: Cancel;
}

/** KubeMQ's older `StreamQueueMessage`. Each stream receives one message, holds it until it is settled, and ends. */
export class SingleMessageStream implements StreamHandler<StreamQueueMessagesRequest> {
  readonly #context: MethodContext;
  #reader: QueueReader | undefined;
  #held: HeldMessage | undefined;
  #settling = false;

  constructor(context: MethodContext) {
    this.#context = context;
    context.call.onStop(() => this.#putBack(this.#letGo("returned")));
  }

  get #isActive(): boolean {
    return this.#reader !== undefined || this.#held !== undefined || this.#settling;
  }

  async receive(request: StreamQueueMessagesRequest): Promise<void> {
    try {
      if (request.StreamRequestTypeData === Type.ReceiveMessage) await this.#receiveMessage(request);
      else await this.#actOnMessage(request);
    } catch (error) {
      this.#reply(request, errorFields(error));
      // SDKs wait for the end of the stream before they try again.
      if (!this.#isActive) this.#context.call.end();
    }
  }

  finish(): void {
    this.#reader?.hurry();
  }

  async #receiveMessage(request: StreamQueueMessagesRequest): Promise<void> {
    const { broker, call, caller } = this.#context;
    if (this.#isActive) throw kubemqError(128);
    caller.goesBy(request.ClientID);
    checkQueueName(request.Channel);
    const visibilityMs = visibilityMsOf(request, broker.queueRules.of(request.Channel).ackTimeoutMs);
    const waitMs = waitMsOf(request.WaitTimeSeconds);
    caller.require("read", "queues", request.Channel);
    const reader = new QueueReader(request.Channel, this.#context);
    this.#reader = reader;
    let taken: LeasedMessage | undefined;
    try {
      [taken] = await reader.take(1, waitMs);
    } finally {
      this.#reader = undefined;
    }
    if (call.stopped) return void taken?.lease.release();
    if (!taken) return this.#end(request, errorFields(kubemqError(138)));
    const { message, lease } = taken;
    reader.noteHeld(1, visibilityMs);
    this.#held = {
      reader,
      lease,
      sequence: BigInt(message.sequence),
      cancelTimer: this.#startTimer(request, visibilityMs),
    };
    this.#reply(request, { Message: queueMessageOf(message, broker) });
  }

  async #actOnMessage(request: StreamQueueMessagesRequest): Promise<void> {
    const type = request.StreamRequestTypeData;
    const held = this.#held;
    if (type < Type.AckMessage || type > Type.SendModifiedMessage) throw kubemqError(206);
    if (!held) throw kubemqError(124);
    if (type === Type.ModifyVisibility) {
      const visibilityMs = visibilityMsOf(request);
      held.cancelTimer();
      this.#context.call.peer.traffic.noteAnswer(visibilityMs);
      held.cancelTimer = this.#startTimer(request, visibilityMs);
      return this.#reply(request, {});
    }
    const settle = this.#settlementOf(request, held);
    this.#letGo("answered");
    this.#settling = true;
    try {
      await settle();
      this.#end(request, {});
    } catch (error) {
      this.#end(request, errorFields(error));
    }
  }

  /** Checks the request while the message is still held, so that a refusal leaves it with the client. */
  #settlementOf(request: StreamQueueMessagesRequest, { lease, sequence }: HeldMessage): () => Confirmation {
    const { StreamRequestTypeData: type, Channel, ModifiedMessage, RefSequence } = request;
    if (type === Type.ResendMessage) {
      checkQueueName(Channel);
      this.#context.caller.require("write", "queues", Channel);
      return () => lease.moveTo(Channel);
    }
    if (type === Type.SendModifiedMessage) {
      if (!ModifiedMessage) throw invalid("ModifiedMessage is missing");
      return async () => {
        const result = await sendQueueMessage(ModifiedMessage, this.#context, lease);
        if (result.Error) throw invalid(result.Error);
      };
    }
    if (RefSequence === 0n) throw kubemqError(125);
    if (RefSequence !== sequence) throw kubemqError(124);
    return () => (type === Type.AckMessage ? lease.ack() : lease.nack());
  }

  #startTimer({ RequestID, StreamRequestTypeData }: Correlation, visibilityMs: number): Cancel {
    if (visibilityMs === 0) return () => {};
    return this.#context.clock.after(visibilityMs, () => {
      this.#letGo("timed out")?.nack(TIMED_OUT);
      this.#end({ RequestID, StreamRequestTypeData }, errorFields(kubemqError(129)));
    });
  }

  #letGo(ending: DeliveryEnding): Lease | undefined {
    const held = this.#held;
    this.#held = undefined;
    held?.cancelTimer();
    held?.reader.noteEnded(1, ending);
    return held?.lease;
  }

  /** A delivery that our own shutdown cut short does not count against the message. */
  #putBack(lease: Lease | undefined): void {
    if (this.#context.call.peer.closeReason === "shutdown") lease?.release();
    else lease?.nack();
  }

  #reply(
    { RequestID, StreamRequestTypeData }: Correlation,
    fields: MessageInitShape<typeof StreamQueueMessagesResponseSchema>,
  ): void {
    this.#context.call.writer.add(
      encode(StreamQueueMessagesResponseSchema, { RequestID, StreamRequestTypeData, ...fields }),
    );
  }

  #end(request: Correlation, fields: MessageInitShape<typeof StreamQueueMessagesResponseSchema>): void {
    this.#reply(request, fields);
    this.#context.call.end();
  }
}

/** How long the client may hold its message. A result of 0, which only `fallbackMs` can give, is no limit. */
function visibilityMsOf({ VisibilitySeconds }: StreamQueueMessagesRequest, fallbackMs = DEFAULT_VISIBILITY_MS): number {
  checkRange(VisibilitySeconds, 0, MAX_POLICY_SECONDS, 127);
  return VisibilitySeconds * 1000 || fallbackMs;
}
