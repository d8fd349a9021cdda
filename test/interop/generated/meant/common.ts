// Where Stompgate means to differ from all three brokers.
import type { Meant } from "./rule.ts";

export const COMMON: Meant[] = [
  {
    title: "Frames have a few headers more: `stompgate-` ones, `ack` in every version, and all of CONNECTED's",
    because: "Clients pass over headers that they do not know, and some need these",
    header: ({ command, name, theirs }) =>
      theirs === undefined &&
      (command === "CONNECTED"
        ? ["server", "version", "heart-beat"].includes(name)
        : name === "ack" || name.startsWith("stompgate-")),
  },
  {
    title: "A SEND's `receipt` and `transaction` do not reach consumers",
    because: "They belong to the sender's frame, and would break a consumer that sends the message on",
    header: ({ name, ours }) => ours === undefined && (name === "receipt" || name === "transaction"),
  },
];
