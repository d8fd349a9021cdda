// Connects a judge to two servers on loopback, until the test ends.
import type { TestContext } from "node:test";
import { cleanUp } from "../../support/server.ts";
import type { Profile } from "./brokers.ts";
import { Judge, type Match } from "./judge.ts";
import { MEANT } from "./meant/index.ts";
import { Server } from "./server.ts";

const LANES = 32;

export async function openJudge(
  t: TestContext,
  profile: Profile,
  theirPort: number,
  ourPort: number,
  { lanes = LANES, meant = MEANT[profile], paces }: Partial<Match> = {},
) {
  const open = async (port: number) => {
    const server = await Server.open(profile, port);
    cleanUp(t, () => server.close());
    return server;
  };
  const theirs = await open(theirPort);
  // Two readers of one broker's dead-letter queues would take each other's messages.
  if (ourPort === theirPort) return new Judge({ profile, theirs, ours: theirs, meant: [], lanes, paces });
  return new Judge({ profile, theirs, ours: await open(ourPort), meant, lanes, paces });
}
