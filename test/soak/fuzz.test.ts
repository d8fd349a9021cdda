import { test } from "node:test";
import { fuzzParser, fuzzSessions } from "../faults/fuzz.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

const SESSIONS = sizeFrom("SOAK_FUZZ_SESSIONS", 20_000);

test("the frame parser survives a long fuzz", LONG, () => {
  console.log(10 * SESSIONS, "inputs:", JSON.stringify(fuzzParser(10 * SESSIONS)));
});

test("live sessions survive a long fuzz", LONG, async (t) => {
  console.log(SESSIONS, "sessions:", JSON.stringify([...(await fuzzSessions(t, SESSIONS))]));
});
