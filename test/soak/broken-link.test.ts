import { test } from "node:test";
import { breakTheLink, VICTIMS } from "../faults/broken-link.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

const faults = sizeFrom("SOAK_LINK_FAULTS", 40);

for (const backend of KUBEMQ_BACKENDS) {
  for (const victims of VICTIMS) {
    const title = `${backend.name}: ${faults} faults in the link of ${victims}`;
    test(`${title}, some longer than the grace time, lose nothing`, LONG, async (t) => {
      console.log(`${title}: ${await breakTheLink(t, { backend, victims, faults, longestMs: 3000 })}`);
    });
  }
}
