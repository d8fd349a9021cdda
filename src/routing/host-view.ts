// A back end as the clients of one virtual host see it. Each channel gains the host's prefix on its way in, and loses it
// on its way out, so the code that serves a client cannot name another host's channels, and never shows a prefix.

import type { ClientBroker, HostBroker, QueueReceiver, Send } from "../broker/broker.ts";
import { hostPrefixOf } from "../broker/channel.ts";
import type { Message } from "../broker/message.ts";
import { memoizeLast } from "../broker/primitives/microtasks.ts";

export type HostView = ClientBroker & Pick<HostBroker, "pendingRequest">;

/** A gateway has no `pendingRequest`, and serves no client that needs it. */
export function viewOf(broker: ClientBroker & Partial<HostView>, prefix: string): HostView {
  const { channels, declarations, queueRules, capabilities, counters } = broker;
  const inward = <M extends Message>(message: M): M => ({ ...message, channel: prefix + message.channel });
  const outward = <M extends Message>(message: M): M => ({ ...message, channel: message.channel.slice(prefix.length) });
  const sent = (send: Send): Send => ({ ...send, message: inward(send.message) });
  // An event's subscribers recognise it by its object, and so share one copy of it.
  const outwardEvent = memoizeLast(outward<Message>);

  /** Methods of `target` whose argument at this index is a channel. */
  function prefixing<T, Name extends keyof T>(target: T, index: number, ...names: Name[]): Pick<T, Name> {
    const methodOf =
      (name: Name) =>
      (...given: unknown[]): unknown =>
        (target[name] as (...given: unknown[]) => unknown)(...given.with(index, prefix + given[index]));
    return Object.fromEntries(names.map((name) => [name, methodOf(name)])) as Pick<T, Name>;
  }

  const queueReceiver = (receiver: QueueReceiver): QueueReceiver => ({
    ...receiver,
    get settlesInOrder() {
      return receiver.settlesInOrder;
    },
    mayRead: (channel) => receiver.mayRead?.(channel.slice(prefix.length)) ?? true,
    credit: () => receiver.credit(),
    deliver: (message, lease) => receiver.deliver(outward(message), lease),
    caughtUp: receiver.caughtUp?.bind(receiver),
    fail: (error) => receiver.fail(error),
  });

  return {
    capabilities,
    counters,
    queueRules: prefixing(queueRules, 0, "of", "sourceOf", "hostOf", "definitionOf"),
    declarations: {
      temporaryPrefix: declarations.temporaryPrefix,
      ...prefixing(declarations, 0, "of", "exchangeOf", "countBindings", "hasConsumers", "hasAudience"),
      ...prefixing(declarations, 0, "holdsAnything", "wasUsed", "keep", "declare", "remove", "saved"),
    },
    channels: {
      ...prefixing(channels, 1, "act", "create", "delete"),
      browse: async (pattern, channel, query) => (await channels.browse(pattern, prefix + channel, query)).map(outward),
      async list({ name, ...query }) {
        const found = await channels.list({ ...query, hosts: [prefix], name: name && prefix + name });
        const local = found.channels.map((each) => ({ ...each, name: each.name.slice(prefix.length) }));
        // A search also finds its text in the prefix.
        return { ...found, channels: local.filter((each) => each.name.includes(query.search ?? "")) };
      },
    },
    send: (send) => broker.send(sent(send)),
    sendTogether: (sends, answers) => broker.sendTogether(sends.map(sent), answers),
    stableIdOf: (message) => broker.stableIdOf(inward(message)),
    request: (request) => broker.request(inward(request)),
    pendingRequest(replyTo) {
      const request = broker.pendingRequest?.(replyTo);
      return request && hostPrefixOf(request.channel) === prefix ? outward(request) : undefined;
    },
    respond: (replyTo, response) => broker.respond(replyTo, response),
    subscribeToQueue: (channel, receiver) => broker.subscribeToQueue(prefix + channel, queueReceiver(receiver)),
    subscribeToEvents: (channel, group, receiver) =>
      broker.subscribeToEvents(prefix + channel, group, {
        holder: receiver.holder,
        selector: receiver.selector,
        deliver: (message) => receiver.deliver(outwardEvent(message)),
        fail: (error) => receiver.fail(error),
      }),
    subscribeToStore: (channel, group, start, receiver) =>
      broker.subscribeToStore(prefix + channel, group, start, {
        holder: receiver.holder,
        hasRoom: () => receiver.hasRoom(),
        deliver: (message) => receiver.deliver(outward(message)),
        startsBeyondEnd: () => receiver.startsBeyondEnd?.(),
        fail: (error) => receiver.fail(error),
      }),
    subscribeToRequests: (pattern, channel, group, receiver) =>
      broker.subscribeToRequests(pattern, prefix + channel, group, {
        holder: receiver.holder,
        deliver: (request, replyTo) => receiver.deliver(outward(request), replyTo),
        fail: (error) => receiver.fail(error),
      }),
  };
}
