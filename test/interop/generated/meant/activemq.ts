// Where Stompgate means to differ from ActiveMQ Classic.
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable } from "./rule.ts";

export const ACTIVEMQ: Meant[] = [...COMMON, refusedByTable("activemq")];
