// Draws definitions, loads the same file into RabbitMQ and Stompgate, and plays the same scripts to both.
import assert from "node:assert/strict";
import process from "node:process";
import { test } from "node:test";
import { RABBITMQ, start, withDefinitions } from "../../bench/servers.ts";
import { range } from "../faults/support.ts";
import { definitionsFileOf, GUEST_IN_DEFAULT, merged } from "../support/definitions.ts";
import { spawnServer } from "../support/process.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { skipWithout } from "../support/tools.ts";
import { BROKERS } from "./generated/brokers.ts";
import { compare } from "./generated/compare.ts";
import { drawInstallation } from "./generated/installation.ts";
import { PACES } from "./generated/judge.ts";
import { Lanes } from "./generated/lanes.ts";
import { MEANT } from "./generated/meant/index.ts";
import { play } from "./generated/play.ts";
import { Server } from "./generated/server.ts";

const [first, last] = (process.env.DEFINITIONS_SEEDS ?? "1..200").split("..").map(Number);
const SEEDS = range(last - first + 1).map((at) => first + at);
/** A playing uses its host up. So each seed has a second host, where a difference is played again slowly. */
const PLAYINGS = ["quick", "slow"] as const;
/** On a busy machine, a message with the quick time to live can expire on its way to a consumer that is waiting. */
const TTL_MS = { quick: 30, slow: 600 };
const skip = skipWithout(!RABBITMQ.missing, `${RABBITMQ.missing}`);

test(`${SEEDS.length} drawn installations route as they do on RabbitMQ`, { skip, timeout: 900_000 }, async (t) => {
  const drawn = SEEDS.map((seed) => PLAYINGS.map((pace) => drawInstallation(seed, `${pace}${seed}`, TTL_MS[pace])));
  const definitions = merged(GUEST_IN_DEFAULT, ...drawn.flat().map((each) => each.definitions));
  const theirs = await start(RABBITMQ, withDefinitions(definitions));
  cleanUp(t, theirs.stop);
  const flags = ["--profile", "rabbitmq", "--definitions-file", definitionsFileOf(t, definitions)];
  const ours = await spawnServer(t, [...flags, "--host", "127.0.0.1", "--data-dir", temporaryFolder(t)]);
  const servers = await Promise.all(
    [theirs.target.port, ours.ports.stomp].map((port) => Server.open("rabbitmq", port)),
  );
  for (const server of servers) cleanUp(t, () => server.close());

  const seen = { deliveries: 0, deadLetters: 0, refusals: 0 };
  const lanes = new Lanes(16);
  const findings = await Promise.all(
    drawn.map((playings, at) =>
      lanes.run(async () => {
        let report = "";
        for (const [index, { definitions, steps }] of playings.entries()) {
          const pace = { ...PACES[PLAYINGS[index]], shortMs: 5 * TTL_MS[PLAYINGS[index]], lagMs: 100 };
          const [atTheirs, atOurs] = await play(servers, steps, pace, false);
          const difference = compare(BROKERS.rabbitmq, steps, atTheirs, atOurs).differences.find(
            (each) => !(each.header && MEANT.rabbitmq.some((meant) => meant.header?.(each.header as never, each))),
          );
          if (!difference) {
            const deliveries = atOurs.flatMap((each) => each.deliveries);
            seen.deliveries += deliveries.length;
            seen.deadLetters += deliveries.filter(({ headers }) => "x-first-death-queue" in headers).length;
            seen.refusals += atOurs.flatMap(({ refused }) => Object.keys(refused)).length;
            return [];
          }
          const { kind, index: step, theirs, ours, header } = difference;
          const played = atTheirs
            .slice(0, step + 1)
            .flatMap(({ wrote }) => wrote.filter((line) => !/CONNECT|pass\)/.test(line)));
          report = [
            `seed ${SEEDS[at]}: ${kind}`,
            ...played,
            ...[header ?? { theirs, ours }, definitions].map((each) => JSON.stringify(each)),
          ].join("\n");
        }
        return report;
      }),
    ),
  );
  console.log(`${SEEDS.length} installations: ${JSON.stringify(seen)}`);
  assert.equal(findings.flat().length, 0, findings.flat().join("\n\n"));
  for (const count of Object.values(seen)) assert.ok(count > SEEDS.length / 10, JSON.stringify(seen));
});
