// The test that a profile is like its broker, at any number of seeds.
import assert from "node:assert/strict";
import { test } from "node:test";
import { skipWithout } from "../../support/tools.ts";
import { PEERS, startPeer, startStandIn } from "../peers/brokers.ts";
import { BROKERS, type Profile } from "./brokers.ts";
import { hunt } from "./hunt.ts";
import { openJudge } from "./open.ts";
import { report } from "./report.ts";

export function expectNoDifference(seeds: number[], timeout: number) {
  for (const profile of Object.keys(BROKERS) as Profile[]) {
    const { name, missing } = PEERS[profile];
    const skip = Boolean(skipWithout(!missing, `${missing}`));
    const title = `${seeds.length} generated scripts differ from ${name} only as is meant`;
    test(skip ? `${title} (${missing})` : title, { skip, timeout }, async (t) => {
      const [theirs, ours] = [await startPeer(t, profile), await startStandIn(t, profile)];
      const { figures, findings } = await hunt(await openJudge(t, profile, theirs.stomp, ours.stomp), seeds);
      console.log(`${name}: ${figures}`);
      assert.equal(findings.length, 0, report(findings));
    });
  }
}
