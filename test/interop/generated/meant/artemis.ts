// Where Stompgate means to differ from Artemis.
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable } from "./rule.ts";

export const ARTEMIS: Meant[] = [...COMMON, refusedByTable("artemis")];
