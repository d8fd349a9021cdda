// The differences that are meant. Importing them starts nothing.
import type { Profile } from "../brokers.ts";
import { ACTIVEMQ } from "./activemq.ts";
import { ARTEMIS } from "./artemis.ts";
import { RABBITMQ } from "./rabbitmq.ts";
import type { Meant } from "./rule.ts";

export const MEANT: Record<Profile, Meant[]> = { activemq: ACTIVEMQ, artemis: ARTEMIS, rabbitmq: RABBITMQ };
