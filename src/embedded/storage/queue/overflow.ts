// Brings a queue that is over its limit back within it, by discarding or dead-lettering its oldest messages.
import { dispositionOnOverflow } from "../../../broker/queues/disposition.ts";
import { fits, makesRoom, overflowOf, type QueueLength } from "../../../broker/queues/settings.ts";
import { type ChannelRow, lengthOf } from "../channel-rows.ts";
import { SLICE_ROWS, type StorageTransaction } from "../transaction.ts";
import { disposeOf, type EntryRow, entriesBeyond } from "./entries.ts";

export const OLDEST_UNCLAIMED = entriesBeyond(undefined, "claimed = 0");

export function overflow(transaction: StorageTransaction, entry: EntryRow): void {
  const { rules, now } = transaction;
  disposeOf(transaction, entry, (history) => {
    const disposition = dispositionOnOverflow(history, rules.of(history.channel), now);
    if (disposition === "discard") transaction.overflowed++;
    return disposition;
  });
}

const CLAIMED = `SELECT count(*) AS count, total(size) AS bytes FROM entries
  WHERE channel = ? AND delayed = 0 AND sequence <= ? AND claimed > 0`;

/** The entries that do not count toward a queue's limit. The unclaimed ones among them are numbered up to `through`. */
type Spared = QueueLength & { readonly through: number };

/** With `limitsOnlyWaiting`, spares what consumers hold, and what they are about to take in this transaction. */
export function sparedIn(
  transaction: StorageTransaction,
  queue: ChannelRow,
  wanted = transaction.wanted.get(queue.name) ?? 0,
): Spared {
  const { sqlite, rules } = transaction;
  const [settings, { count, bytes }] = [rules.of(queue.name), lengthOf(queue)];
  if (!settings.limitsOnlyWaiting || fits(settings, count, bytes)) return { count: 0, bytes: 0, through: 0 };
  const held = sqlite.first(CLAIMED, queue.id, queue.claimed) as QueueLength;
  const next = sqlite.all<EntryRow>(OLDEST_UNCLAIMED, queue.id, 0, wanted);
  const nextBytes = next.reduce((sum, { size }) => sum + size, 0);
  return { count: held.count + next.length, bytes: held.bytes + nextBytes, through: next.at(-1)?.number ?? 0 };
}

/** Removes at most as many messages as `arrived`, plus a slice, so a lowered limit is reached over several commits. */
export function trim(
  transaction: StorageTransaction,
  queue: ChannelRow,
  arrived: number,
  spared = sparedIn(transaction, queue),
): void {
  const settings = transaction.rules.of(queue.name);
  const isOver = (): boolean =>
    !fits(settings, lengthOf(queue).count - spared.count, lengthOf(queue).bytes - spared.bytes);
  for (let left = arrived + SLICE_ROWS, after = spared.through, limit = 1; left > 0 && isOver(); limit *= 2) {
    const oldest = transaction.sqlite.all<EntryRow>(OLDEST_UNCLAIMED, queue.id, after, Math.min(limit, left));
    for (const entry of oldest) if (isOver()) overflow(transaction, entry);
    after = oldest.at(-1)?.number ?? 0;
    left = oldest.length === 0 ? 0 : left - oldest.length;
  }
}

/** With `limitsOnlyWaiting`, what consumers give back counts toward the limit again. */
export function trimGivenBack(transaction: StorageTransaction): void {
  for (const queue of transaction.givenBack) {
    const settings = transaction.rules.of(queue.name);
    // RabbitMQ's quorum queues, which count deliveries, first serve the consumers that have room. Its others do not.
    const wanted = settings.countsDeliveries ? undefined : 0;
    if (settings.limitsOnlyWaiting && makesRoom(settings))
      trim(transaction, queue, 0, sparedIn(transaction, queue, wanted));
  }
  transaction.givenBack.clear();
}

/** A full queue never refuses a dead letter, so its limit is enforced here, and only if it discards on overflow. */
export function trimDeadLetters(transaction: StorageTransaction): void {
  const { gotDeadLetters, deadLettered, rules } = transaction;
  for (const queue of gotDeadLetters) {
    if (overflowOf(rules.of(queue.name)) !== "discard") continue;
    // A queue's consumers learn of these entries only after the commit, and may have room for all of them.
    trim(transaction, queue, deadLettered, sparedIn(transaction, queue, queue.claimed > 0 ? deadLettered : undefined));
  }
}
