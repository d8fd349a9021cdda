// Where Stompgate means to differ from RabbitMQ.
import { COMMON } from "./common.ts";
import { type Meant, refusedByTable } from "./rule.ts";

export const RABBITMQ: Meant[] = [...COMMON, refusedByTable("rabbitmq")];
