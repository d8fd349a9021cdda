import type { Frame } from "../../codec/frame.ts";
import { ProtocolError } from "../errors.ts";
import { invalidHeader } from "../header-values.ts";
import type { Link } from "../link.ts";
import type { Verdict } from "../subscriptions/queue.ts";

export function ack(link: Link, frame: Frame): void {
  answer(link, frame, "ack");
}

export function nack(link: Link, frame: Frame): void {
  // Python clients write False.
  const requeue = frame.headers.get("requeue") ?? "true";
  if (!/^(true|false)$/i.test(requeue)) throw invalidHeader("requeue", "true or false", requeue);
  answer(link, frame, requeue.toLowerCase() === "true" ? "nack" : "deadLetter");
}

function answer({ deliveries }: Link, { command, headers }: Frame, verdict: Verdict): void {
  // Clients mix these two up, so either is taken in any version.
  const id = headers.get("id");
  const messageId = headers.get("message-id");
  if (id === undefined && messageId === undefined) {
    throw new ProtocolError(
      "malformed frame",
      `${command} needs an id or message-id header, with the value of the MESSAGE's message-id.`,
    );
  }
  const delivery = deliveries.find(id) ?? deliveries.find(messageId);
  delivery?.subscription.answer(delivery, verdict);
}
