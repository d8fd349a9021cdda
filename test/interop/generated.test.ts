import { range } from "../faults/support.ts";
import { expectNoDifference } from "./generated/expect.ts";

expectNoDifference(
  range(200).map((index) => 1 + index),
  600_000,
);
