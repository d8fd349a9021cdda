// A snapshot is a checked copy of the data's file, in numbered pieces. An empty piece marks its end.
import { createReadStream } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { databaseFileIn } from "../storage/file/data-folder.ts";
import { type GroupCommit, lastCommitIn, noteCommit } from "../storage/file/lineage.ts";
import { Sqlite } from "../storage/file/sqlite.ts";
import type { StorageThread } from "../storage/thread.ts";
import type { Head, Journal } from "./journal.ts";
import { PostgresError } from "./postgres.ts";

const DRAFTS = ".snapshot";
const PIECE_BYTES = 1024 * 1024;
/**
 * A new snapshot is due when the last one and the commits since then take this much. PostgreSQL holds two generations
 * at most, and so about twice as much.
 */
const LIMIT = { timesLiveBytes: 1.5, plusBytes: 64 * 1024 * 1024 };

/** Lends `use` a new file's name inside the data folder, so that one rename can put that file in place. */
export async function withDraft<T>(folder: string, use: (file: string) => Promise<T>): Promise<T> {
  await removeDraft(folder);
  await mkdir(join(folder, DRAFTS), { mode: 0o700 });
  return use(databaseFileIn(join(folder, DRAFTS))).finally(() => removeDraft(folder));
}

export function removeDraft(folder: string): Promise<void> {
  return rm(join(folder, DRAFTS), { recursive: true, force: true });
}

async function* piecesOf(journal: Journal, snapshot: string): AsyncGenerator<Uint8Array> {
  for (let position = 0; ; ) {
    const pieces = await journal.read(snapshot, position);
    if (pieces.length === 0) throw new PostgresError(new Error(`${snapshot} lacks its piece ${position + 1}`));
    for (const { bytes } of pieces) {
      if (bytes.length === 0) return;
      yield bytes;
    }
    position += pieces.length;
  }
}

/**
 * Copies the data to the table `snapshot`, and reads it back to check it. Returns the last commit that it holds, which
 * is `commit` if that is given.
 */
export function upload(
  journal: Journal,
  snapshot: string,
  thread: StorageThread,
  folder: string,
  commit?: GroupCommit,
): Promise<GroupCommit> {
  return withDraft(folder, async (file) => {
    await thread.snapshot(file);
    if (commit) await Sqlite.using(file, (sqlite) => noteCommit(sqlite, commit));
    let position = 0;
    for await (const piece of createReadStream(file, { highWaterMark: PIECE_BYTES }))
      await journal.addPiece(snapshot, ++position, piece);
    await journal.addPiece(snapshot, ++position, new Uint8Array(0));
    for await (const _ of piecesOf(journal, snapshot));
    return (await Sqlite.using(file, lastCommitIn)) as GroupCommit;
  });
}

export async function download(
  journal: Journal,
  snapshot: string,
  file: string,
  onProgress: (bytes: number) => Promise<void>,
): Promise<void> {
  const handle = await open(file, "wx", 0o600);
  try {
    let bytes = 0;
    for await (const piece of piecesOf(journal, snapshot)) {
      await handle.writeFile(piece);
      bytes += piece.length;
      await onProgress(bytes);
    }
    await handle.sync();
  } finally {
    await handle.close();
  }
}

export function bytesIn({ tables }: Head, names = Object.keys(tables)): number {
  return names.reduce((total, name) => total + (tables[name] as number), 0);
}

/**
 * What the active server should do about the journal's size. `obsolete` holds only if no snapshot was under way at
 * `head`. If one was, `isOverrun` says that commits come too fast for it.
 */
export function upkeepOf(
  head: Head,
  liveBytes: number,
): { obsolete: string[]; isSnapshotDue: boolean; isOverrun: boolean } {
  const names = Object.keys(head.tables);
  const generationOf = (name: string): number => Number(name.split("_")[1]);
  const needed = names.filter(
    (name) => name === head.snapshot || (name.startsWith("entries") && generationOf(name) >= head.generation),
  );
  const limit = LIMIT.timesLiveBytes * liveBytes + LIMIT.plusBytes;
  const isSnapshotDue = bytesIn(head, needed) > limit;
  // A standby that is behind still reads the old generation. It is waited for as long as there is room.
  const isAwaited = head.members.some(({ position }) => position < head.snapshot_position);
  const mustKeep = (name: string): boolean =>
    needed.includes(name) ||
    (generationOf(name) < head.generation && isAwaited && !isSnapshotDue && bytesIn(head) < 2 * limit);
  const isOverrun = bytesIn(head, needed) > limit + liveBytes / 4 + LIMIT.plusBytes;
  return { obsolete: names.filter((name) => !mustKeep(name)), isSnapshotDue, isOverrun };
}
