// Plays steps to servers in lockstep. What one has done tells how long to wait for the other, so a step can be quick.
import { type Pace, Playing } from "./playing.ts";
import type { Observation, Step } from "./script.ts";
import type { Server } from "./server.ts";

/** Returns each server's observations, up to the step at which the servers part. */
export async function play(servers: Server[], steps: Step[], pace: Pace, hasSharedNames: boolean) {
  const playings = servers.map((server) => new Playing(server, pace, hasSharedNames));
  const observations = servers.map((): Observation[] => []);
  try {
    for (const step of steps) {
      const seen = await Promise.all(playings.map((playing) => playing.take(step)));
      for (const [index, each] of seen.entries()) observations[index].push(each);
      const haveParted = () => new Set(seen.map((each) => gistOf(step, each))).size > 1;
      for (const end = Date.now() + pace.lingerMs; haveParted() && Date.now() < end; ) {
        await Promise.all(playings.map((playing) => playing.settle()));
      }
      if (haveParted() && !step.draining) break;
    }
    return observations;
  } finally {
    for (const playing of playings) playing.close();
  }
}

function gistOf({ draining }: Step, { deliveries, refused }: Observation) {
  return `${deliveries.map(({ body }) => body).sort()} ${draining ? "" : Object.keys(refused).sort()}`;
}
