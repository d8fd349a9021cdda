import { range, SEED } from "../faults/support.ts";
import { expectNoDifference } from "../interop/generated/expect.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

const count = sizeFrom("SOAK_SCRIPTS", 2000);

expectNoDifference(
  range(count).map((index) => (SEED - 1) * count + 1 + index),
  LONG.timeout,
);
