// Writes a batch's new messages. Each unit is checked before any of it is applied, so nothing needs to be undone.
import { crc32 } from "node:zlib";
import { hostPrefixOf } from "../../broker/channel.ts";
import { DEFAULT_PRIORITY } from "../../broker/message.ts";
import { fits, makesRoom, overflowOf } from "../../broker/queues/settings.ts";
import { type ChannelRow, count, lengthOf } from "./channel-rows.ts";
import type { SqlValue } from "./file/sqlite.ts";
import { hostBytesIn, MESSAGE_BYTES } from "./host-bytes.ts";
import { giveLarge } from "./large-records.ts";
import { dedupKeyOf } from "./queue/dedup-ids.ts";
import { busyGroups, type EntryRow, withdrawable } from "./queue/entries.ts";
import { OLDEST_UNCLAIMED, overflow, sparedIn, trim } from "./queue/overflow.ts";
import { MANY_QUEUES, type NewEvent } from "./queue/pending.ts";
import { applySettlement } from "./settle.ts";
import { needsRoom, PUT, type Puts, RecordSharing, type Unit, type UnitRefusal } from "./storage.ts";
import type { StorageTransaction } from "./transaction.ts";

const STORED_COLUMNS = ["channel", "sequence", "stored_at", "size", "checksum", "record"];
const UNUSED_RECORD_COLUMNS = ["channel", "sequence", "stored_at", "size"];
/** Binding values is much of the cost of an INSERT, so an entry with defaults in all other columns binds only these. */
const PLAIN_COLUMNS = ["channel", "sequence", "record", "size", "stored_at", "claimed"];
const ALL_COLUMNS = [
  ...PLAIN_COLUMNS,
  "delayed",
  "priority",
  "blocked",
  "visible_at",
  "expires_at",
  "group_name",
  "shared",
  "death",
  "by_rule",
];

const RARE_FIELDS = [PUT.deliverAt, PUT.expiresAt, PUT.group, PUT.death];

type EntryValues = Record<"plain" | "full", SqlValue[]>;

export class PutWriter {
  /** These three are described in `CommitResult`. */
  readonly sequences: Float64Array<ArrayBuffer>;
  firstRecord = 0;
  readonly refused: UnitRefusal[] = [];
  /** The rows of the batch's targets. */
  channels: ChannelRow[] = [];
  readonly #transaction: StorageTransaction;
  readonly #puts: Puts;
  readonly #fields: Float64Array;
  /** By the put's position in the batch. */
  readonly #dedupKeys = new Map<number, string>();
  #knownKeys = new Set<string>();
  readonly #newKeys: [key: string, forgetAt: number][] = [];

  constructor(transaction: StorageTransaction, puts: Puts) {
    this.#transaction = transaction;
    this.#puts = puts;
    this.#fields = new Float64Array(puts.fields);
    this.sequences = new Float64Array(this.#fields.length / PUT.length);
  }

  /** With `noRoom`, only the units that need none are applied: a transaction of ACKs, say, which frees the disk. */
  apply(units: readonly Unit[], noRoom: boolean): void {
    const transaction = this.#transaction;
    this.channels = this.#puts.targets.map(({ pattern, channel }) => transaction.channels.forPuts(pattern, channel));
    this.#lookUpDedupIds();
    let put = 0;
    const upTo = (end: number, accepts: boolean): void => {
      for (; put < end; put++) if (accepts) this.#accept(put);
    };
    units.forEach((unit, index) => {
      upTo(unit.first, !noRoom);
      const lacksRoom = noRoom && unit.first < unit.end && needsRoom(this.#channelOf(unit.first).name);
      if (lacksRoom) this.refused.push([index, "no room", this.#channelOf(unit.first).name]);
      upTo(unit.end, !lacksRoom && this.#settle(unit, index));
    });
    upTo(this.sequences.length, !noRoom);
    this.#insert();
    if (this.#newKeys.length > 0) transaction.dedupIds.remember(this.#newKeys, transaction.now);
    this.#makeRoom();
  }

  /** Applies a unit's settlements. Returns false, with nothing applied, if the unit must be refused. */
  #settle(unit: Unit, index: number): boolean {
    const transaction = this.#transaction;
    const missing = unit.settlements.find((each) => each.kind === "withdraw" && !withdrawable(transaction, each));
    const queue = missing?.kind === "withdraw" ? missing.channel : this.#queueWithoutRoomFor(unit)?.name;
    const channel = queue ?? this.#inHostWithoutRoomFor(unit);
    if (channel !== undefined)
      this.refused.push([index, missing ? "removed" : queue ? "queue full" : "limit", channel]);
    else for (const settlement of unit.settlements) applySettlement(transaction, settlement);
    return channel === undefined;
  }

  /** The sequence of the first message kept for a channel, from the put `from` on. */
  firstStored(channel: ChannelRow, from: number): number | undefined {
    if (!this.channels.includes(channel)) return undefined;
    for (let put = from; put < this.sequences.length; put++)
      if (this.sequences[put] && this.#channelOf(put) === channel) return Math.abs(this.sequences[put] as number);
    return undefined;
  }

  #field(put: number, field: number): number {
    return this.#fields[put * PUT.length + field] as number;
  }

  #text(put: number, field: number): string | undefined {
    const position = this.#field(put, field);
    return position === 0 ? undefined : this.#puts.texts[position - 1];
  }

  #channelOf(put: number): ChannelRow {
    return this.channels[this.#field(put, PUT.target)] as ChannelRow;
  }

  #lookUpDedupIds(): void {
    const { dedupIds, now } = this.#transaction;
    for (let put = 0; this.#puts.texts.length > 0 && put < this.sequences.length; put++) {
      const id = this.#text(put, PUT.dedupId);
      if (id !== undefined) this.#dedupKeys.set(put, dedupKeyOf(this.#channelOf(put).name, id));
    }
    if (this.#dedupKeys.size > 0) this.#knownKeys = dedupIds.knownOf([...this.#dedupKeys.values()], now);
  }

  #queueWithoutRoomFor({ first, end, settlements, ignoresLimits }: Unit): ChannelRow | undefined {
    if (ignoresLimits) return undefined;
    const lengths = new Map<ChannelRow, { count: number; bytes: number; readonly keys: Set<string> }>();
    for (let put = first; put < end; put++) {
      const queue = this.#channelOf(put);
      const settings = this.#transaction.rules.of(queue.name);
      if (queue.pattern !== "queues" || overflowOf(settings) !== "refuse" || this.#field(put, PUT.dropped)) continue;
      let length = lengths.get(queue);
      if (!length) {
        length = { ...lengthOf(queue), keys: new Set() };
        lengths.set(queue, length);
        for (const settlement of settlements) {
          if (settlement.kind === "remove" && settlement.channel === queue.name) {
            length.count -= settlement.sequences.length;
            length.bytes -= settlement.bytes;
          } else if (settlement.kind === "withdraw" && settlement.channel === queue.name) {
            length.count--;
            length.bytes -= withdrawable(this.#transaction, settlement)?.size ?? 0;
          }
        }
      }
      const key = this.#dedupKeys.get(put);
      if (key !== undefined && (length.keys.has(key) || this.#knownKeys.has(key))) continue;
      if (key !== undefined) length.keys.add(key);
      length.bytes += this.#field(put, PUT.size);
      if (!fits(settings, ++length.count, length.bytes)) return queue;
    }
    return undefined;
  }

  /** A unit that acknowledges as much as it sends is taken even so, or its worker could never make room. */
  #inHostWithoutRoomFor({ first, end, settlements, ignoresLimits }: Unit): string | undefined {
    const channel = ignoresLimits || first === end ? undefined : this.#channelOf(first).name;
    const maxBytes = channel === undefined ? undefined : this.#transaction.rules.hostOf(channel)?.maxBytes;
    if (channel === undefined || maxBytes === undefined) return undefined;
    let growth = 0;
    for (let put = first; put < end; put++) growth += this.#field(put, PUT.size) + MESSAGE_BYTES;
    for (const each of settlements)
      if (each.kind === "remove") growth -= each.bytes + MESSAGE_BYTES * each.sequences.length;
    const held = hostBytesIn(this.#transaction).get(hostPrefixOf(channel)) ?? 0;
    return growth > 0 && held + growth > maxBytes ? channel : undefined;
  }

  #accept(put: number): void {
    if (this.#field(put, PUT.dropped)) return;
    const channel = this.#channelOf(put);
    const key = this.#dedupKeys.get(put);
    if (key !== undefined) {
      if (this.#knownKeys.has(key)) return;
      this.#knownKeys.add(key);
      this.#newKeys.push([key, this.#transaction.now + this.#transaction.rules.of(channel.name).dedupWindowMs]);
    }
    count(channel, 1, this.#field(put, PUT.size), this.#field(put, PUT.deliverAt));
    this.sequences[put] = ++channel.lastSequence;
  }

  #insert(): void {
    const { sqlite, timestamp, channels, pending, arrived } = this.#transaction;
    const bytes = new Uint8Array(this.#puts.records);
    const busy = this.#busyGroups();
    const [stored, records]: [SqlValue[], SqlValue[]] = [[], []];
    const entries: EntryValues = { plain: [], full: [] };
    const deferring = this.#queuesThatDefer();
    const events = new Map<number, NewEvent>();
    // SQLite numbers each new row one past the highest.
    if (this.channels.some(({ pattern }) => pattern === "queues"))
      this.firstRecord = sqlite.number("SELECT max(id) FROM records") + 1;
    let nextRecord = this.firstRecord;
    // `source` is the put that carries the current record. `written` is the last source whose record was inserted.
    let [source, written] = [0, -1];
    for (let put = 0; put < this.sequences.length; put++) {
      const sequence = this.sequences[put] as number;
      if (this.#field(put, PUT.shared) !== RecordSharing.again) source = put;
      if (sequence === 0) continue;
      const channel = this.#channelOf(put);
      const start = source && this.#field(source - 1, PUT.recordEnd);
      const record = bytes.subarray(start, this.#field(source, PUT.recordEnd));
      const large = this.#field(source, PUT.large);
      if (channel.pattern === "store") {
        const id = large && sqlite.number("SELECT max(id) FROM stored") + stored.length / STORED_COLUMNS.length + 1;
        const checksum = large ? giveLarge(sqlite, large, -id) : crc32(record);
        stored.push(channel.id, sequence, timestamp, this.#field(put, PUT.size), checksum, large ? "" : record);
        continue;
      }
      if (written !== source) {
        written = source;
        records.push(large ? giveLarge(sqlite, large, nextRecord) : crc32(record), large ? "" : record);
        nextRecord++;
      }
      if (!deferring.has(channel)) this.#addEntry(entries, put, nextRecord - 1, busy.get(channel));
      else if (!events.get(nextRecord - 1)?.places.push([channel, sequence]))
        events.set(nextRecord - 1, { size: this.#field(put, PUT.size), places: [[channel, sequence]] });
    }
    sqlite.insert("stored", STORED_COLUMNS, stored);
    sqlite.insert("records", ["checksum", "record"], records, UNUSED_RECORD_COLUMNS);
    sqlite.insert("entries", PLAIN_COLUMNS, entries.plain, ["delayed"]);
    sqlite.insert("entries", ALL_COLUMNS, entries.full);
    for (const queue of this.channels) {
      if (deferring.has(queue)) arrived.add(queue);
      else if (queue.pendingFrom) pending.write(queue);
    }
    if (events.size === 0) return;
    this.#transaction.hasShared = true;
    // Asking for a queue's row writes its pending entries.
    for (const id of pending.add(events, timestamp)) channels.withId(id);
  }

  /** The queues whose new entries stay pending. All that the transaction has added to each must be plain copies. */
  #queuesThatDefer(): Set<ChannelRow> {
    const { channels, pending, rules } = this.#transaction;
    const deferring = new Set<ChannelRow>();
    if (this.channels.length < MANY_QUEUES) return deferring;
    const copies = new Map<ChannelRow, number>();
    this.sequences.forEach((sequence, put) => {
      if (sequence && this.#field(put, PUT.shared) && this.#isPlain(put) && !this.#field(put, PUT.claim))
        copies.set(this.#channelOf(put), (copies.get(this.#channelOf(put)) ?? 0) + 1);
    });
    for (const { row, original } of channels.changes) {
      const added = row.lastSequence - original.lastSequence;
      // An entry that is written already keeps the queue's oldest message in view.
      const hasBacklog = row.depth > added + pending.countIn(row);
      if (copies.get(row) === added && hasBacklog && !row.claimed && !makesRoom(rules.of(row.name))) deferring.add(row);
    }
    if (deferring.size < MANY_QUEUES) deferring.clear();
    return deferring;
  }

  #isPlain(put: number): boolean {
    return (
      this.#field(put, PUT.priority) === DEFAULT_PRIORITY && RARE_FIELDS.every((field) => !this.#field(put, field))
    );
  }

  #addEntry(entries: EntryValues, put: number, record: number, busy: Set<string> | undefined): void {
    const transaction = this.#transaction;
    const queue = this.#channelOf(put);
    const sequence = this.sequences[put] as number;
    const visibleAt = this.#field(put, PUT.deliverAt) || null;
    const expiresAt = this.#field(put, PUT.expiresAt) || null;
    const group = this.#text(put, PUT.group) ?? null;
    const blocked = group !== null && busy?.has(group) === true;
    const claimed = !blocked && this.#field(put, PUT.claim) === 1;
    if (group !== null) busy?.add(group);
    if (claimed) {
      queue.claimed = sequence;
      this.sequences[put] = -sequence;
      transaction.claimedPuts.set(queue, (transaction.claimedPuts.get(queue) ?? 0) + 1);
    } else {
      if (!blocked && !visibleAt) transaction.arrived.add(queue);
      transaction.noteDue(visibleAt);
      transaction.noteDue(expiresAt);
    }
    const priority = this.#field(put, PUT.priority);
    const shared = this.#field(put, PUT.shared) !== RecordSharing.none;
    if (shared) transaction.hasShared = true;
    const death = this.#text(put, PUT.death) ?? null;
    const isPlain = !shared && this.#isPlain(put);
    const values = isPlain ? entries.plain : entries.full;
    values.push(queue.id, sequence, record, this.#field(put, PUT.size), transaction.timestamp);
    values.push(claimed ? queue.lastSequence : 0);
    if (isPlain) return;
    values.push(visibleAt ? 1 : 0, priority, Number(blocked), visibleAt, expiresAt, group, Number(shared), death);
    values.push(this.#field(put, PUT.byRule));
  }

  #busyGroups(): Map<ChannelRow, Set<string>> {
    const named = new Map<ChannelRow, Set<string>>();
    for (let put = 0; this.#puts.texts.length > 0 && put < this.sequences.length; put++) {
      const [queue, group] = [this.#channelOf(put), this.#text(put, PUT.group)];
      if (group !== undefined) named.set(queue, (named.get(queue) ?? new Set<string>()).add(group));
    }
    return new Map([...named].map(([queue, groups]) => [queue, busyGroups(this.#transaction, queue, [...groups])]));
  }

  #makeRoom(): void {
    const transaction = this.#transaction;
    const { sqlite, rules } = transaction;
    const limited = new Map(
      this.channels
        .filter(({ pattern, name }) => pattern === "queues" && makesRoom(rules.of(name)))
        .map((queue) => [queue, sparedIn(transaction, queue)]),
    );
    if (limited.size === 0) return;
    // A message that exceeds the limit by itself overflows first, or trimming would empty the queue to make room.
    this.sequences.forEach((sequence, put) => {
      const queue = this.#channelOf(put);
      if (
        sequence <= (limited.get(queue)?.through ?? sequence) ||
        fits(rules.of(queue.name), 1, this.#field(put, PUT.size))
      )
        return;
      for (const entry of sqlite.all<EntryRow>(OLDEST_UNCLAIMED, queue.id, sequence - 1, 1))
        overflow(transaction, entry);
    });
    for (const [queue, spared] of limited) {
      trim(transaction, queue, this.sequences.length, spared);
      transaction.givenBack.delete(queue);
    }
  }
}
