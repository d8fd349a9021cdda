import type { SendTally } from "../../broker/broker.ts";
import { type Deferred, defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { DurablePattern } from "../../broker/management/channel-manager.ts";
import { DEFAULT_PRIORITY, type Message, type QueuePolicy, sizeOf } from "../../broker/message.ts";
import type { Queue } from "../queue/queue.ts";
import { encodeExtras, recordBytes, writeRecord } from "../records.ts";
import {
  type CommitResult,
  PIECE_BYTES,
  PUT,
  type Puts,
  type Read,
  type ReadResult,
  RecordSharing,
  type StorageTask,
  type TaskResult,
} from "../storage/storage.ts";
import { Settlements } from "./settlements.ts";

/** The memory counted for a put that shares its record with the put before it. */
const SHARER_BYTES = 512;

/**
 * A queue or store cursor that reads in a batch. It plans its read only as the batch leaves for the disk: no other
 * commit is in flight then, so the reader's state and the disk's agree.
 */
export interface BatchReader<Answer extends ReadResult = ReadResult> {
  /** The readers that must be in every batch that this one is in. The same list for each of them. */
  readonly readsWith?: readonly BatchReader[] | undefined;
  plan(batch: OpenBatch): Read | undefined;
  /**
   * Receives the planned read's result. If the commit fails, `commitFailed` is called instead, and `plan` again later.
   */
  take(page: Answer, timestamp: number): void;
  /** Called in place of `take` if the data that the reader asked for is damaged. */
  fail(error: BrokerError): void;
  commitFailed(error: BrokerError): void;
}

/** A message to be kept in one queue or store channel. */
export interface NewPut {
  readonly pattern: DurablePattern;
  readonly message: Message;
  readonly policy: QueuePolicy;
  /** Puts that share a record must follow each other in one unit. */
  readonly sharing: RecordSharing;
  readonly tally?: SendTally | undefined;
}

export interface Put extends Omit<NewPut, "pattern"> {
  readonly extras: Uint8Array;
  readonly target: ChannelPuts;
  /** Before the commit: the queue wants the message in memory at once. After it: the message was claimed. */
  claim: boolean;
  /** The queue was removed after the send, so the message is confirmed but not stored. */
  dropped: boolean;
  /** Set after the commit, as is `record`. 0 if the message was not stored. */
  sequence: number;
  record: number;
  /** The id of the large record that was written for this message in pieces, or 0. */
  large: number;
}

/** One channel's share of a batch. */
export interface ChannelPuts {
  readonly pattern: DurablePattern;
  readonly channel: string;
  readonly index: number;
  readonly puts: Put[];
  bodyBytes: number;
  /** Set as the batch leaves. A queue that opens later reads the disk in any case. */
  wantedBy: readonly Queue[] | undefined;
}

export interface OpenUnit {
  readonly first: number;
  readonly end: number;
  /** The confirmation of these settlements serves for the whole unit, puts included. */
  readonly settlements: Settlements;
}

/** The work that waits for a commit. */
export class OpenBatch {
  readonly puts: Put[] = [];
  readonly targets: ChannelPuts[] = [];
  readonly units: OpenUnit[] = [];
  /** The confirmation of the puts that are in no unit. */
  readonly stored = defer();
  readonly settlements = new Settlements();
  readonly tasks: { readonly make: () => StorageTask; readonly outcome: Deferred<TaskResult> }[] = [];
  readonly readers = new Set<BatchReader>();
  /** The large puts whose pieces must be written before this batch can be committed. */
  readonly unwrittenLarge: Put[] = [];
  /** The memory that the puts hold. */
  bytes = 0;
  readonly #byChannel = { queues: new Map<string, ChannelPuts>(), store: new Map<string, ChannelPuts>() };
  #recordBytes = 0;

  add({ pattern, message, policy, sharing, tally }: NewPut): void {
    const hasRecord = sharing !== RecordSharing.again;
    let target = this.find(pattern, message.channel);
    if (!target) {
      target = {
        pattern,
        channel: message.channel,
        index: this.targets.length,
        puts: [],
        bodyBytes: 0,
        wantedBy: undefined,
      };
      this.#byChannel[pattern].set(message.channel, target);
      this.targets.push(target);
    }
    const put = {
      message,
      policy,
      extras: hasRecord ? encodeExtras(message, policy) : (this.puts.at(-1) as Put).extras,
      target,
      sharing,
      tally,
      claim: false,
      dropped: false,
      sequence: 0,
      record: 0,
      large: 0,
    };
    this.puts.push(put);
    target.puts.push(put);
    target.bodyBytes += message.body.length;
    this.bytes += hasRecord ? sizeOf(message) : SHARER_BYTES;
    if (!hasRecord) return;
    if (message.body.length > PIECE_BYTES) this.unwrittenLarge.push(put);
    else this.#recordBytes += recordBytes(message, put.extras);
  }

  find(pattern: DurablePattern, channel: string): ChannelPuts | undefined {
    return this.#byChannel[pattern].get(channel);
  }

  pack(): Puts {
    const fields = new Float64Array(this.puts.length * PUT.length);
    const records = new Uint8Array(this.#recordBytes);
    const view = new DataView(records.buffer);
    const texts: string[] = [];
    let at = 0;
    let end = 0;
    for (const { message, policy, extras, target, sharing, claim, dropped, large } of this.puts) {
      if (!large && sharing !== RecordSharing.again) {
        writeRecord(message, extras, records, view, end);
        end += recordBytes(message, extras);
      }
      fields[at + PUT.large] = large;
      fields[at + PUT.shared] = sharing;
      fields[at + PUT.target] = target.index;
      fields[at + PUT.recordEnd] = end;
      fields[at + PUT.size] = message.body.length;
      fields[at + PUT.deliverAt] = policy.deliverAt ?? 0;
      fields[at + PUT.expiresAt] = policy.expiresAt ?? 0;
      fields[at + PUT.byRule] = policy.expiresByRule ? 1 : 0;
      fields[at + PUT.priority] = policy.priority ?? DEFAULT_PRIORITY;
      if (policy.group !== undefined) fields[at + PUT.group] = texts.push(policy.group);
      if (policy.death) fields[at + PUT.death] = texts.push(JSON.stringify(policy.death));
      if (policy.dedupId !== undefined) fields[at + PUT.dedupId] = texts.push(policy.dedupId);
      fields[at + PUT.claim] = Number(claim);
      fields[at + PUT.dropped] = Number(dropped);
      at += PUT.length;
    }
    const targets = this.targets.map(({ pattern, channel }) => ({ pattern, channel }));
    return { targets, fields: fields.buffer, records: records.buffer, texts };
  }

  number({ sequences, firstRecord }: CommitResult): void {
    let nextRecord = firstRecord;
    let record = 0;
    const numbers = new Float64Array(sequences);
    this.puts.forEach((put, index) => {
      const sequence = numbers[index] ?? 0;
      put.sequence = Math.abs(sequence);
      put.claim = sequence < 0;
      // The other cause, a refusal, fails the confirmation.
      if (put.tally && sequence === 0 && !put.dropped) put.tally.isDuplicate = true;
      if (put.sharing !== RecordSharing.again) record = 0;
      if (sequence === 0 || put.target.pattern !== "queues") return;
      record ||= nextRecord++;
      put.record = record;
    });
  }

  /**
   * Rejects the batch's puts, units and tasks. Settlements outside a unit are left to the caller, who may retry them.
   */
  refuse(error: BrokerError): void {
    this.stored.reject(error);
    for (const unit of this.units) refuseUnit(unit, error);
    for (const { outcome } of this.tasks) outcome.reject(error);
  }
}

export function refuseUnit({ settlements }: OpenUnit, error: BrokerError): void {
  settlements.confirmed.reject(error);
  settlements.report(false);
}
