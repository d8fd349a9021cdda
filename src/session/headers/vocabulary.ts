// The headers whose positions the parser notes, so that the frequent frames (SEND, ACK and NACK) need not decode all
// their headers. `RawFrame.get` finds no others.

import { GROUP, PRIORITY, SERVER_TAGS } from "../../broker/queues/header-names.ts";
import { USER_TAG } from "../../broker/tags.ts";
import { Vocabulary } from "../../codec/parser/vocabulary.ts";
import { FOREIGN_ON_SEND } from "../foreign-features.ts";
import type { Behaviours } from "../profiles.ts";
import { RESERVED_POLICY_HEADERS } from "./queue-policy.ts";

export const METADATA_HEADER = "kubemq-metadata";

export const DEADLINE_HEADER = "stompgate-deadline";

/** These headers belong to the frame. They are never passed on from a SEND, nor written on a MESSAGE from its tags. */
const RESERVED_HEADERS = [
  "destination",
  "receipt",
  "content-length",
  "transaction",
  "message-id",
  "subscription",
  "ack",
  "redelivered",
  METADATA_HEADER,
  "kubemq-sequence",
  "kubemq-timestamp",
  DEADLINE_HEADER,
  ...RESERVED_POLICY_HEADERS,
  ...SERVER_TAGS,
];

/** The server reads these headers, and on a SEND also passes them on to consumers. */
const WATCHED_HEADERS = ["id", "requeue", "stompgate-reason", "stompgate-delay", PRIORITY, GROUP, USER_TAG];

export function vocabularyFor({ stampsMessages }: Behaviours): Vocabulary {
  const stamped = stampsMessages ? ["timestamp"] : [];
  return new Vocabulary(RESERVED_HEADERS, [...WATCHED_HEADERS, ...stamped, ...FOREIGN_ON_SEND]);
}
