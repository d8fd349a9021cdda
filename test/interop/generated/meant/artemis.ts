// Where Stompgate means to differ from Artemis.
import { type Meant, refusedByTable } from "./rule.ts";

export const ARTEMIS: Meant[] = [refusedByTable("artemis")];
