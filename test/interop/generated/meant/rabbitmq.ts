// Where Stompgate means to differ from RabbitMQ.
import { type Meant, refusedByTable } from "./rule.ts";

export const RABBITMQ: Meant[] = [refusedByTable("rabbitmq")];
