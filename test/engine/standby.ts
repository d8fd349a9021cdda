import assert from "node:assert/strict";
import { requireSessions } from "../../src/embedded/journal/member.ts";
import { journaled } from "../../src/embedded/journal/replica.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { IN_MEMORY, openDataFolder } from "../../src/embedded/storage/file/data-folder.ts";
import { digestsOf } from "../support/database.ts";

/** A database whose patchsets go straight to a standby. On Node 20, which has no sessions, it is one that has none. */
export async function databaseWithStandby() {
  if (await requireSessions().catch(Boolean))
    return { database: await Database.open(IN_MEMORY), assertStandbyEqual() {} };
  const [active, standby] = [await openDataFolder(IN_MEMORY, () => {}), await openDataFolder(IN_MEMORY, () => {})];
  const append = async (_: unknown, patchset: Uint8Array) => standby.apply(patchset);
  let checked = 0;
  return {
    database: new Database(IN_MEMORY, active, journaled(active, { term: "term", groupId: "group" }, append)),
    assertStandbyEqual() {
      const changes = active.number("SELECT total_changes()");
      if (changes !== checked) assert.deepEqual(digestsOf(standby), digestsOf(active), "the standby differs");
      checked = changes;
    },
  };
}
