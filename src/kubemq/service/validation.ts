import { Code, ConnectError } from "@connectrpc/connect";
import { channelProblem, hasWildcard } from "../../broker/channel.ts";
import { invalid } from "../framing.ts";
import { type ErrorNumber, kubemqError } from "./errors.ts";

/** Twice STOMP's longest destination, so that SDKs can name every channel that STOMP can, and its `dlq.` queue. */
const MAX_NAME_LENGTH = 1024;
const MAX_WAIT_SECONDS = 3600;

export function checkRange(value: number, min: number, max: number, number: ErrorNumber): void {
  if (value < min || value > max) throw kubemqError(number);
}

/** KubeMQ's own checks, in its order. */
export function checkChannelForm(channel: string, wildcardsAllowed: boolean): void {
  if (channel === "") throw kubemqError(102);
  if (channel.endsWith(".")) throw kubemqError(119);
  if (/\s/.test(channel)) throw kubemqError(108);
  if (!wildcardsAllowed && hasWildcard(channel)) throw kubemqError(107);
}

/** Also refuses the names that KubeMQ accepts and then loses messages on. */
export function checkChannel(channel: string, wildcardsAllowed = false): void {
  const problem = nameProblem(channel, wildcardsAllowed);
  if (!problem) return;
  checkChannelForm(channel, wildcardsAllowed);
  throw invalid(`invalid channel value, ${problem}`);
}

export function checkQueueName(channel: string): void {
  const problem = nameProblem(channel, false);
  if (problem) throw kubemqError(120, /^$|[ *>]|\.$/.test(channel) ? undefined : problem);
}

export function checkGroup(group: string): void {
  if (group.length > MAX_NAME_LENGTH) throw invalid(`invalid group value, longer than ${MAX_NAME_LENGTH} characters`);
}

export function checkBody(body: Uint8Array, maxBodySize: number): void {
  if (body.length <= maxBodySize) return;
  throw new ConnectError(
    `a body of ${body.length} bytes is larger than the limit of ${maxBodySize}`,
    Code.ResourceExhausted,
  );
}

/** The older queue calls wait in whole seconds, and 0 means 1. */
export function waitMsOf(seconds: number): number {
  checkRange(seconds, 0, MAX_WAIT_SECONDS, 136);
  return Math.max(seconds, 1) * 1000;
}

function nameProblem(channel: string, wildcardsAllowed: boolean): string | undefined {
  if (channel.length > MAX_NAME_LENGTH) return `the name is longer than ${MAX_NAME_LENGTH} characters`;
  return channelProblem(channel, wildcardsAllowed);
}
