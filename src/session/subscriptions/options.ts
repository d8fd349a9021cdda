// Reads what a SUBSCRIBE asks for, besides its destination.

import { createHash } from "node:crypto";
import { requireFeature } from "../../broker/capabilities.ts";
import { channelProblem } from "../../broker/channel.ts";
import { Selector } from "../../broker/selector/selector.ts";
import { SelectorError } from "../../broker/selector/tokens.ts";
import { type Headers, quote } from "../../codec/frame.ts";
import type { SessionContext } from "../context.ts";
import { ProtocolError } from "../errors.ts";
import { booleanHeader, invalidHeader, wholeNumberHeader } from "../headers/values.ts";
import { type Behaviours, howToAllow } from "../profiles.ts";
import { MAX_UNSETTLED, type QueueOptions } from "./queue/subscription.ts";
import { ACK_MODES, type AckMode } from "./subscription.ts";

const MAX_GROUP_LENGTH = 255;

export function ackModeOf(headers: Headers): AckMode {
  const text = headers.get("ack") ?? "auto";
  const mode = ACK_MODES.find((each) => each === text);
  if (!mode)
    throw new ProtocolError(
      "invalid subscription",
      `ack must be auto, client or client-individual, not ${quote(text)}.`,
    );
  return mode;
}

export function selectorOf(headers: Headers, has: Behaviours): Selector | undefined {
  const text = headers.get("selector");
  if (text && !has.selectors) {
    const advice = "Remove the selector header. Put what you select on into the destination, or filter in the client.";
    throw new ProtocolError(
      "selectors not supported",
      `${advice} To allow it, ${howToAllow((other) => other.selectors, has)}.`,
    );
  }
  try {
    return text?.trim() ? new Selector(text) : undefined;
  } catch (error) {
    if (!(error instanceof SelectorError)) throw error;
    throw new ProtocolError("invalid subscription", `Cannot use the selector ${quote(text ?? "")}: ${error.message}.`);
  }
}

/**
 * The name of the subscription's group, or "". A group's event goes to one member, and would be lost if that member's
 * selector rejected it. So members with different selectors are put in different groups.
 */
export function groupOf(headers: Headers, selector: Selector | undefined): string {
  const group = headers.get("group") ?? "";
  if (group !== "" && (group.length > MAX_GROUP_LENGTH || group.includes("/") || channelProblem(group, false))) {
    throw invalidHeader(
      "group",
      `a name of up to ${MAX_GROUP_LENGTH} characters with no white space, "/", ":", ";" or wildcard`,
      group,
    );
  }
  return group && selector ? createHash("sha256").update(`${group} ${selector.text}`).digest("hex") : group;
}

export function queueOptionsOf(headers: Headers, { services, client }: SessionContext): QueueOptions {
  const { settings, broker, foreignFeatures } = services;
  // A prefetch of 0 means no limit to RabbitMQ, and one message at a time to ActiveMQ.
  const rabbitPrefetch = wholeNumberHeader(headers, "prefetch-count", "a whole number") || undefined;
  const activePrefetch = wholeNumberHeader(headers, "activemq.prefetchSize", "a whole number");
  const capMs = Math.max(settings.maxAckTimeoutSeconds, settings.queueAckTimeoutSeconds) * 1000;
  const ackTimeoutMs = wholeNumberHeader(
    headers,
    "ack-timeout",
    `milliseconds up to ${capMs} (STOMPGATE_MAX_ACK_TIMEOUT_SECONDS), or 0 for no timeout`,
    0,
    capMs,
  );
  const asked = [rabbitPrefetch, activePrefetch].filter((count) => count !== undefined);
  const prefetch = asked.length === 0 ? undefined : Math.max(1, Math.min(...asked));
  if ((prefetch ?? 0) > MAX_UNSETTLED) foreignFeatures.noteHabit(client, "large prefetch");
  const exclusive =
    settings.exclusiveConsumers && booleanHeader("activemq.exclusive", headers.get("activemq.exclusive"), false);
  if (exclusive) requireFeature(broker.capabilities, "a single consumer");
  return { prefetch, ackTimeoutMs, exclusive };
}
