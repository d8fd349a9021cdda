import { test } from "node:test";
import { fuzzParser, fuzzSessions } from "./fuzz.ts";

test("the frame parser gives frames or a clear refusal for any bytes, however they are cut", () => {
  fuzzParser(1000);
});

test("sessions that send garbage get a clear ERROR, and no other connection notices", async (t) => {
  await fuzzSessions(t, 200);
});
