// Plays the same scripts to a real broker and to Stompgate under that broker's profile, and compares the transcripts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { skipWithout } from "../support/tools.ts";
import { ACTIVEMQ_SCRIPTS } from "./peers/activemq.ts";
import { PEERS, type Profile, startPeer, startStandIn, wholeFile } from "./peers/brokers.ts";
import { COMMON } from "./peers/common.ts";
import { KNOWN } from "./peers/known.ts";
import { RABBITMQ_SCRIPTS } from "./peers/rabbitmq.ts";
import { type Script, type Transcript, transcriptOf } from "./peers/stage.ts";

/** Most of a script is waiting, so several play at once. */
const LANES = 8;
const file = wholeFile();

async function playAll(profile: Profile, scripts: Script[]) {
  const servers = [await startPeer(file, profile), await startStandIn(file, profile)];
  const waiting = [...scripts.entries()];
  const results = new Map<Script, Transcript[]>();
  const lane = async () => {
    for (let next = waiting.shift(); next; next = waiting.shift()) {
      const [index, script] = next;
      results.set(
        script,
        await Promise.all(servers.map(({ stomp }) => transcriptOf(script, profile, stomp, `script${index}`))),
      );
    }
  };
  await Promise.all(Array.from({ length: LANES }, lane));
  return results;
}

function onlyIn({ lines, failure }: Transcript, other: Transcript) {
  return lines.filter((line, index) => line !== other.lines[index]).concat(failure ?? []);
}

function compare(profile: Profile, scripts: Script[]) {
  const { name, missing } = PEERS[profile];
  const skip = Boolean(skipWithout(!missing, `${missing}`));
  let played: ReturnType<typeof playAll> | undefined;
  for (const script of scripts) {
    const known = KNOWN[profile][script.title];
    const title = `${known ? "unlike" : "like"} ${name}: ${script.title}${known ? `, because ${known.because}` : ""}`;
    test(skip ? `${title} (${missing})` : title, { skip, timeout: 300_000 }, async () => {
      played ??= playAll(profile, scripts);
      const [theirs, ours] = (await played).get(script) ?? [];
      assert.equal(theirs.failure, undefined, `the script does not work on ${name}: ${theirs.failure}`);
      const report = { theirs: onlyIn(theirs, ours), ours: onlyIn(ours, theirs) };
      const expected = { theirs: known?.theirs ?? [], ours: known?.ours ?? [] };
      assert.deepEqual(report, expected, `the transcripts differ in ${JSON.stringify(report, null, 2)}`);
    });
  }
}

compare("activemq", [...COMMON, ...ACTIVEMQ_SCRIPTS]);
compare("artemis", COMMON);
compare("rabbitmq", [...COMMON, ...RABBITMQ_SCRIPTS]);
