// How far each import has come, so that one that failed can go on with nothing doubled.
//
// On the embedded broker, each batch is committed together with a note of its last line, which goes to a store channel
// that is named for the import. So the progress is exact after a crash too. The channel is removed when the import ends.

import { Buffer } from "node:buffer";
import type { Broker, Send } from "../../broker/broker.ts";
import { offers } from "../../broker/capabilities.ts";
import { OWN_PREFIX } from "../../broker/channel.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { NO_TAGS } from "../../broker/tags.ts";

const MAX_REMEMBERED = 1000;

export interface ImportPlace {
  /** The last line that went in. */
  readonly line: number;
  /** Of the channel's name and the lines up to there. */
  readonly digest: string;
}

const channelOf = (id: string): string => `${OWN_PREFIX}import.${id}`;

export class ImportProgress {
  readonly #broker: Broker;
  readonly #keepsNotes: boolean;
  /** For a gateway, which keeps no notes, and for an import that has ended but whose answer may have been lost. */
  readonly #latest = new BoundedMap<string, ImportPlace>(MAX_REMEMBERED);

  constructor(broker: Broker) {
    this.#broker = broker;
    this.#keepsNotes = offers(broker.capabilities, "atomic transactions");
  }

  async placeOf(id: string): Promise<ImportPlace | undefined> {
    if (!this.#keepsNotes) return this.#latest.get(id);
    const newest = { from: Number.MAX_SAFE_INTEGER, backwards: true, limit: 1 };
    const [note] = (await this.#broker.channels.find("store", channelOf(id), newest)).messages;
    return note ? JSON.parse(Buffer.from(note.message.body).toString()) : this.#latest.get(id);
  }

  async commit(id: string, batch: readonly Send[], place: ImportPlace): Promise<void> {
    const message = { channel: channelOf(id), metadata: "", tags: NO_TAGS, body: Buffer.from(JSON.stringify(place)) };
    const notes: Send[] = this.#keepsNotes ? [{ pattern: "store", message }] : [];
    await this.#broker.sendTogether([...batch, ...notes], []).confirmation;
    this.#latest.set(id, place);
  }

  /** Notes that cannot be removed now go when the store's retention ends. */
  async finish(id: string): Promise<void> {
    if (this.#keepsNotes) await this.#broker.channels.delete("store", channelOf(id)).catch(() => {});
  }
}
