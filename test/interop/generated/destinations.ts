// What can be told about a destination from its spelling, whichever broker it is meant for.
import { PRIVATE_WORD } from "./script.ts";

const PREFIX = /^(\/exchange\/[^/]*\/|\/amq\/queue\/|\/[\w-]+\/|\w+:\/\/)/;
const WILDCARD = /[*>#]/g;

export const nameIn = (destination: string) => destination.replace(PREFIX, "");
export const hasWildcard = (destination: string) => destination.search(WILDCARD) >= 0;
export const isTopic = (destination: string) => /^(\/topic\/|\/exchange\/|topic:)[^,]*$/.test(destination);

/** No order is promised between the messages of different queues. */
export function readsSeveralQueues(destination = "") {
  return !isTopic(destination) && (hasWildcard(destination) || destination.includes(","));
}

/** Other scripts could reach it too. Some exchanges ignore the key. */
export function isShared(destination: string) {
  if (/amq\.(fanout|match|headers)/.test(destination)) return true;
  return destination.split(",").some((part) => !PRIVATE_WORD.test(part) && !part.startsWith("/temp-"));
}

/** Where to send, so that a subscriber of this destination may get it. The likeliest come first. */
export function feedersOf(destination: string): string[] {
  if (hasWildcard(destination)) return ["a", "b", "a.b"].map((segment) => destination.replace(WILDCARD, segment));
  if (destination.includes(",")) return [destination, ...destination.split(",")];
  if (destination.includes("::")) return [destination.split("::")[0], destination];
  if (destination.startsWith("/amq/queue/")) return [destination.slice("/amq".length), destination];
  const virtualTopic = /\.(VirtualTopic\..*)/.exec(destination);
  return virtualTopic ? [`/topic/${virtualTopic[1]}`, destination] : [destination];
}
