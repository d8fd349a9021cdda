import type { DurablePattern } from "../broker/management.ts";
import type { Message, QueuePolicy } from "../broker/message.ts";
import { HeadEncoder } from "./records.ts";
import { SEND_FIELDS, type Sends } from "./storage/storage.ts";

export interface Sent {
  readonly message: Message;
  readonly policy: QueuePolicy;
}

/** One channel's share of a batch. */
export interface Target {
  readonly pattern: DurablePattern;
  readonly channel: string;
  /** In order. These get the channel's next sequences. */
  readonly sent: Sent[];
  readonly delayed: Sent[];
  /** The bodies of `sent`. */
  bytes: number;
}

/** The messages that wait for the next commit. */
export class Outgoing {
  readonly targets: Target[] = [];
  readonly #byChannel = { queues: new Map<string, Target>(), store: new Map<string, Target>() };
  #count = 0;

  add(pattern: DurablePattern, message: Message, policy: QueuePolicy): void {
    let target = this.find(pattern, message.channel);
    if (!target) {
      target = { pattern, channel: message.channel, sent: [], delayed: [], bytes: 0 };
      this.#byChannel[pattern].set(message.channel, target);
      this.targets.push(target);
    }
    this.#count++;
    if (policy.deliverAt) {
      target.delayed.push({ message, policy });
      return;
    }
    target.sent.push({ message, policy });
    target.bytes += message.body.length;
  }

  find(pattern: DurablePattern, channel: string): Target | undefined {
    return this.#byChannel[pattern].get(channel);
  }

  pack(): Sends {
    const encoder = new HeadEncoder();
    const fields = new Float64Array(this.#count * SEND_FIELDS);
    const pieces: Uint8Array[] = [];
    let at = 0;
    let end = 0;
    this.targets.forEach(({ sent, delayed }, index) => {
      for (const { message, policy } of delayed.length > 0 ? [...sent, ...delayed] : sent) {
        const head = encoder.encode(message, policy);
        pieces.push(head, message.body);
        end += head.length + message.body.length;
        fields[at++] = index;
        fields[at++] = end;
        fields[at++] = message.body.length;
        fields[at++] = policy.deliverAt ?? 0;
        fields[at++] = policy.expiresAt ?? 0;
      }
    });
    const records = new Uint8Array(end);
    end = 0;
    for (const piece of pieces) {
      records.set(piece, end);
      end += piece.length;
    }
    return {
      targets: this.targets.map(({ pattern, channel }) => ({ pattern, channel })),
      fields: fields.buffer,
      records: records.buffer,
    };
  }
}
