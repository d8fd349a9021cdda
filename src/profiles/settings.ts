/** What can be turned on or off alone, under any profile, and the variable for each. */
export const SWITCHES = {
  transactions: "STOMPGATE_TRANSACTIONS",
  selectors: "STOMPGATE_SELECTORS",
  durableSubscriptions: "STOMPGATE_DURABLE_SUBSCRIPTIONS",
  temporaryQueues: "STOMPGATE_TEMPORARY_QUEUES",
  looseNames: "STOMPGATE_LOOSE_NAMES",
  foreignHeaders: "STOMPGATE_FOREIGN_HEADERS",
  echoDestination: "STOMPGATE_ECHO_DESTINATION",
} as const;
export type Switch = keyof typeof SWITCHES;

export const PROFILE_NAMES = ["kubemq", "activemq", "artemis", "rabbitmq"] as const;
export type ProfileName = (typeof PROFILE_NAMES)[number];

/** The settings whose defaults a profile chooses. Where one is undefined, the profile does as its broker does. */
export interface ProfileSettings extends Readonly<Record<Switch, boolean | undefined>> {
  readonly defaultPattern: "events" | "queues" | "store" | "none" | undefined;
  readonly heartbeatMs: number;
  /** 0 means no ack timeout. */
  readonly queueAckTimeoutSeconds: number;
  readonly maxDeliveries: number;
}
