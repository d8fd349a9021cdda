// Who may use the channels that belong to someone. These rules apply whatever the policy file says.
import { DURABLE_PREFIX } from "../../broker/channel.ts";
import { originOfDeadLetters } from "../../broker/queues/dead-letters.ts";
import type { Declarations } from "../../broker/queues/declarations.ts";
import type { Principal } from "../gatekeeper.ts";

/**
 * Anyone may send to a temporary address, and nobody may read it by its name. Only a queue's owner, if it has one, may
 * read the queue and its dead letters. Only the connection that holds an exclusive queue may read that queue.
 */
export function respectingOwners(
  principal: Principal,
  declarations: Pick<Declarations, "of">,
  isTemporary: (channel: string) => boolean,
): Principal["may"] {
  return (action, pattern, channel, connection) => {
    if (pattern !== "queues")
      return isTemporary(channel)
        ? action === "write" && pattern === "events"
        : principal.may(action, pattern, channel);
    if (isTemporary(channel)) return action === "write";
    if (!principal.may(action, pattern, channel)) return false;
    if (action === "write") return !channel.startsWith(DURABLE_PREFIX);
    if ((declarations.of(channel)?.holder ?? connection) !== connection) return false;
    const queue = originOfDeadLetters(channel) ?? channel;
    const owner = queue.startsWith(DURABLE_PREFIX) ? declarations.of(queue)?.owner : undefined;
    return owner === undefined ? !isTemporary(queue) : owner === principal.identity;
  };
}
