// Ends a script by reading everything that it could have left behind, so that lost and surplus messages show.
import { brokerOf, type Profile } from "./brokers.ts";
import { hasWildcard, isShared, isTopic, nameIn } from "./destinations.ts";
import { type Headers, omit, type Script, type Step, startsTimer } from "./script.ts";

export function withEnding(profile: Profile, { steps }: Script): Step[] {
  const { windowHeaders, existingQueue } = brokerOf(profile);
  const clients = [...new Set(steps.flatMap(({ client }) => client ?? []))].sort();
  const drain = (client: string, headers: Headers): Step[] => [
    { do: "subscribe", client, headers, draining: true },
    { do: "disconnect", client, draining: true },
  ];

  // A subscription that may have outlived its client is asked for again, in the same words.
  const lasting = new Map<string, Step[]>();
  for (const step of steps.filter((each) => each.do === "subscribe")) {
    const headers = omit(step.headers, "ack", ...windowHeaders);
    const isPlain = Object.keys(omit(headers, "id", "destination", "selector")).length === 0;
    if (headers.destination.startsWith("/queue/") || (isPlain && !headers.destination.includes("::"))) continue;
    lasting.set(JSON.stringify([step.client, headers]), drain(step.client as string, headers));
  }

  const queues = new Set(steps.flatMap(queuesNamedIn));
  return [
    ...steps,
    ...clients.map((client): Step => ({ do: "disconnect", client })),
    ...(steps.some(startsTimer) ? [{ do: "wait" } as const] : []),
    ...[...lasting.values()].flat(),
    ...[...queues].map(
      (name, index): Step => ({
        do: "subscribe",
        client: "drain",
        headers: { id: `${index}`, destination: existingQueue + name },
        draining: true,
      }),
    ),
    { do: "read dead letters", draining: true },
  ];
}

function queuesNamedIn({ headers = {} }: Step): string[] {
  const names = [
    headers.destination,
    headers["reply-to"],
    headers["x-queue-name"],
    headers["x-dead-letter-routing-key"],
  ];
  return names
    .flatMap((list) => list?.split(",") ?? [])
    .filter((name) => !isTopic(name) && !hasWildcard(name) && !isShared(name) && !name.startsWith("/temp-"))
    .flatMap((name) => {
      // To a broker that does not know a prefix, the prefix is a part of the name.
      const isKnownToAll = name.startsWith("/queue/");
      return isKnownToAll ? [nameIn(name)] : [nameIn(name), name];
    });
}
