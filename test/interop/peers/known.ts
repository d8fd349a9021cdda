// The differences that are meant, by the title of the script that shows each.
import type { Profile } from "./brokers.ts";

interface Difference {
  because: string;
  /** The lines that only the broker's transcript has. */
  theirs: string[];
  ours: string[];
}

const ACTIVEMQ: Record<string, Difference> = {
  "a heart-beat faster than a second": {
    because: "a second is the least",
    theirs: ["agreed: 200,500"],
    ours: ["agreed: 1000,1000"],
  },
  "a selector with a quoted name": {
    because: "headers with hyphens can be selected on",
    theirs: ["SUBSCRIBE: refused"],
    ours: ["SUBSCRIBE: accepted"],
  },
  "a selector that compares two missing headers": {
    because: "NULL equals nothing in three-valued logic",
    theirs: ["missing = absent: abcde"],
    ours: ["missing = absent: none"],
  },
  "a selector with nothing in it": {
    because: "it means no selector, as in JMS",
    theirs: ["SUBSCRIBE: refused"],
    ours: ["SUBSCRIBE: accepted"],
  },
  "a selector with JMSMessageID": {
    because: "selectors see only what was sent",
    theirs: ["SUBSCRIBE: accepted"],
    ours: ["SUBSCRIBE: refused"],
  },
  "a selector with JMSRedelivered": {
    because: "selectors see only what was sent",
    theirs: ["SUBSCRIBE: accepted"],
    ours: ["SUBSCRIBE: refused"],
  },
};

const ARTEMIS: Record<string, Difference> = {
  "an ACK and a SEND in a transaction that ends with ABORT": {
    because: "an ACK is a part of its transaction",
    theirs: ["left: b"],
    ours: ["left: a, b"],
  },
  "a message whose ACK was aborted can be acknowledged again": {
    because: "an ACK is a part of its transaction",
    theirs: ["second ACK: refused"],
    ours: ["second ACK: accepted"],
  },
  "unknown, repeated and reused transaction names": {
    because: "a SEND in a transaction that was never begun might never be committed",
    theirs: ["unknown SEND: accepted"],
    ours: ["unknown SEND: refused"],
  },
  "a body with a NUL, and an empty one": {
    because: "content-length is always there after STOMP 1.0",
    theirs: ["got: a\0b content-length=3,  content-length=0, "],
    ours: ["got: a\0b content-length=3,  content-length=0,  content-length=0"],
  },
  "a redelivery is marked, and keeps its message-id": {
    because: "a queue message has one id for life",
    theirs: ["same id: false"],
    ours: ["same id: true"],
  },
  "CONNECTED's heart-beat": {
    because: "a client that offers no heart-beats is not asked for any, nor closed for its silence",
    theirs: ["none: undefined", "0,0: 0,30000", "0,5000: 5000,30000"],
    ours: ["none: 0,0", "0,0: 0,0", "0,5000: 5000,0"],
  },
  "a heart-beat faster than a second": {
    because: "a second is the least",
    theirs: ["agreed: 500,500"],
    ours: ["agreed: 1000,1000"],
  },
};

const RABBITMQ: Record<string, Difference> = {
  "unknown, repeated and reused transaction names": {
    because: "a repeated name is an invalid transaction",
    theirs: ["repeated: accepted"],
    ours: ["repeated: refused"],
  },
  "a body with a NUL, and an empty one": {
    because: "content-length is always there",
    theirs: ["got: a\0b content-length=3, , "],
    ours: ["got: a\0b content-length=3,  content-length=0,  content-length=0"],
  },
  "a redelivery is marked, and keeps its message-id": {
    because: "a queue message has one id for life",
    theirs: ["same id: false"],
    ours: ["same id: true"],
  },
  "loose names": {
    because: "destination is as the subscriber spelt it",
    theirs: ["queue é: /queue/N.%C3%A9", "topic é: /topic/N.%C3%A9"],
    ours: ["queue é: /queue/N.é", "topic é: /topic/N.é"],
  },
  "UNSUBSCRIBE by destination, and an ACK after it": {
    because: "the work is done, and need not be done again",
    theirs: ["ACK: refused"],
    ours: ["ACK: accepted"],
  },
  "reply-to subscribes the sender to its temporary queue": {
    because: "destination is as the subscriber spelt it",
    theirs: ["destination: /queue/ADDRESS"],
    ours: ["destination: /temp-queue/x"],
  },
};

export const KNOWN: Record<Profile, Record<string, Difference>> = {
  activemq: ACTIVEMQ,
  artemis: ARTEMIS,
  rabbitmq: RABBITMQ,
};
