import { test } from "node:test";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { breakTheLink } from "./broken-link.ts";

// The soak has every back end, and longer faults.
const [backend] = KUBEMQ_BACKENDS;

test(`${backend.name}: a link that is cut, delayed, stalled and refused loses nothing`, async (t) => {
  await breakTheLink(t, { backend, victims: "everyone", faults: 4, longestMs: 150 });
});
