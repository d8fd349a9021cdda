import type { DurablePattern } from "../broker/management.ts";
import type { Message, QueuePolicy } from "../broker/message.ts";
import { encodeExtras, recordBytes, writeRecord } from "./records.ts";
import { SEND_FIELDS, type Sends } from "./storage/storage.ts";

export interface Sent {
  readonly message: Message;
  readonly policy: QueuePolicy;
  readonly extras: Uint8Array;
}

/** One channel's share of a batch. */
export interface Target {
  readonly pattern: DurablePattern;
  readonly channel: string;
  /** In order. These get the channel's next sequences. */
  readonly sent: Sent[];
  readonly delayed: Sent[];
}

/** The messages that wait for the next commit. */
export class Outgoing {
  readonly targets: Target[] = [];
  readonly #byChannel = { queues: new Map<string, Target>(), store: new Map<string, Target>() };
  #count = 0;
  #recordBytes = 0;

  add(pattern: DurablePattern, message: Message, policy: QueuePolicy): void {
    let target = this.find(pattern, message.channel);
    if (!target) {
      target = { pattern, channel: message.channel, sent: [], delayed: [] };
      this.#byChannel[pattern].set(message.channel, target);
      this.targets.push(target);
    }
    const extras = encodeExtras(message, policy);
    this.#count++;
    this.#recordBytes += recordBytes(message, extras);
    (policy.deliverAt ? target.delayed : target.sent).push({ message, policy, extras });
  }

  find(pattern: DurablePattern, channel: string): Target | undefined {
    return this.#byChannel[pattern].get(channel);
  }

  pack(): Sends {
    const fields = new Float64Array(this.#count * SEND_FIELDS);
    const records = new Uint8Array(this.#recordBytes);
    const view = new DataView(records.buffer);
    let at = 0;
    let end = 0;
    this.targets.forEach(({ sent, delayed }, index) => {
      for (const { message, policy, extras } of delayed.length > 0 ? [...sent, ...delayed] : sent) {
        writeRecord(message, extras, records, view, end);
        end += recordBytes(message, extras);
        fields[at++] = index;
        fields[at++] = end;
        fields[at++] = message.body.length;
        fields[at++] = policy.deliverAt ?? 0;
        fields[at++] = policy.expiresAt ?? 0;
      }
    });
    return {
      targets: this.targets.map(({ pattern, channel }) => ({ pattern, channel })),
      fields: fields.buffer,
      records: records.buffer,
    };
  }
}
