// What a name means to each broker. Any name that is not listed here is the header of that name.
import { type Expression, numberOf } from "./values.ts";

/** The broker whose answers a selector gives: ActiveMQ Classic or ActiveMQ Artemis. */
export type SelectorDialect = "classic" | "artemis";

/** The first of these headers that the message has. */
export function header(name: string, ...others: string[]): Expression {
  const next = others[0] === undefined ? () => null : header(others[0], ...others.slice(1));
  return (fields) => fields.get(name) ?? next(fields);
}

function numeric(text: Expression, ifMissing: bigint | null): Expression {
  return (fields) => numberOf(text(fields) ?? ifMissing);
}

/** Classic writes `/queue/a` as `queue://a`, and takes a header with no known prefix for no destination at all. */
const replyAddress: Expression = (fields) => {
  const [, kind, name] = /^\/(?:remote-)?((?:temp-)?(?:queue|topic))\/(.*)/s.exec(fields.get("reply-to") ?? "") ?? [];
  return kind ? `${kind}://${name}` : null;
};

/** Artemis moves these headers into fields of the message, so a selector finds nothing under their own names. */
const MOVED_BY_ARTEMIS = "priority persistent expires type correlation-id reply-to content-type JMSXGroupID";
const groupId = header("_AMQ_GROUP_ID", "JMSXGroupID");

/** The fields below whose values are numbers. */
export const NUMERIC_NAME = /^(JMS|AMQ)(Priority|Timestamp|Expiration|XGroupSeq)$/;

/** Classic's own records of a message. They are unavailable too, but earlier releases read them as headers. */
export const CLASSIC_RECORD = /^JMS(XProducerTXID|XGroupFirstForConsumer|ActiveMQBroker(InTime|OutTime|Path))$/;

interface Names {
  readonly fields: Readonly<Record<string, Expression>>;
  /** The names whose values are not in a message's headers. */
  readonly unavailable: RegExp;
}

export const NAMES: Readonly<Record<SelectorDialect, Names>> = {
  classic: {
    fields: {
      JMSCorrelationID: header("JMSCorrelationID", "correlation-id"),
      JMSType: header("JMSType", "type"),
      JMSReplyTo: (fields) => fields.get("JMSReplyTo") ?? replyAddress(fields),
      JMSPriority: numeric(header("JMSPriority", "stompgate-priority", "priority"), 4n),
      JMSTimestamp: numeric(header("JMSTimestamp", "timestamp"), null),
      JMSExpiration: numeric(header("JMSExpiration", "expires"), 0n),
      JMSXGroupSeq: numeric(header("JMSXGroupSeq"), 0n),
      JMSDeliveryMode: (fields) =>
        fields.get("JMSDeliveryMode") ?? (fields.get("persistent") === "true" ? "PERSISTENT" : "NON_PERSISTENT"),
    },
    unavailable: /^JMS(MessageID|Redelivered|Destination|XDeliveryCount)$/,
  },
  // Artemis's JMS client turns `JMSPriority` and the like into these names. Over STOMP, nothing does.
  artemis: {
    fields: {
      ...Object.fromEntries(MOVED_BY_ARTEMIS.split(" ").map((name) => [name, () => null])),
      JMSCorrelationID: header("JMSCorrelationID", "correlation-id"),
      JMSType: header("JMSType", "type"),
      JMSReplyTo: header("JMSReplyTo", "reply-to"),
      AMQPriority: numeric(header("stompgate-priority", "priority"), 4n),
      AMQTimestamp: numeric(header("timestamp"), null),
      AMQExpiration: numeric(header("expires"), 0n),
      AMQDurable: (fields) => (fields.get("persistent")?.toLowerCase() === "true" ? "DURABLE" : "NON_DURABLE"),
      AMQGroupID: groupId,
      _AMQ_GROUP_ID: groupId,
      _AMQ_CONTENT_TYPE: header("content-type"),
    },
    unavailable:
      /^(AMQ(Size|Address)|__AMQ_CID|_AMQ_(ROUTING_TYPE|SCHED_DELIVERY)|destination|content-length|receipt|transaction)$/,
  },
};
