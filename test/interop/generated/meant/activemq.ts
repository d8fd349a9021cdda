// Where Stompgate means to differ from ActiveMQ Classic.
import { type Meant, refusedByTable } from "./rule.ts";

export const ACTIVEMQ: Meant[] = [refusedByTable("activemq")];
