import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceImpl } from "@connectrpc/connect";
import {
  type Event,
  type kubemq,
  Request_RequestType,
  type Response,
  Subscribe_EventsStoreType as Start,
  type Subscribe,
  Subscribe_SubscribeType as Type,
} from "../../../gen/kubemq_pb.ts";
import { nowNs } from "./queue.ts";
import { DENIED, internal, Outlet, type State } from "./state.ts";

/** A subscription is in place only this long after it was asked for, and nothing says when. */
const REGISTRATION_MS = 3;

interface Listener {
  request: Subscribe;
  outlet: Outlet<object>;
}

function matches(filter: string, channel: string) {
  const wanted = filter.split(".");
  const given = channel.split(".");
  const lengthFits = wanted.at(-1) === ">" ? given.length >= wanted.length : given.length === wanted.length;
  return lengthFits && wanted.every((segment, index) => ["*", ">", given[index]].includes(segment));
}

/** Events, the store, commands and queries. */
export function eventCalls(state: State): Partial<ServiceImpl<typeof kubemq>> {
  const listeners = new Set<Listener>();
  const storeClients = new Set<string>();
  const inboxes = new Map<string, (response: Response) => void>();
  const cursorOf = ({ ClientID, Channel, Group }: Subscribe) => `${Channel} ${Group ? `group ${Group}` : ClientID}`;

  /** Everyone outside a group, and one of each group. */
  function audience(type: Type, channel: string) {
    const chosen = new Map<unknown, Listener>();
    for (const listener of listeners) {
      const { SubscribeTypeData, Channel, Group } = listener.request;
      const key = Group ? `${Channel} ${Group}` : listener;
      if (SubscribeTypeData === type && matches(Channel, channel) && !chosen.has(key)) chosen.set(key, listener);
    }
    for (const listener of chosen.values()) if (listeners.delete(listener)) listeners.add(listener);
    return [...chosen.values()];
  }

  function catchUp({ request, outlet }: Listener) {
    const store = state.store(request.Channel);
    for (const event of store.slice(state.cursors.get(cursorOf(request)))) {
      if (!state.dropSequences.delete(Number(event.Sequence))) outlet.push(event);
    }
    state.cursors.set(cursorOf(request), store.length);
  }

  function startOf({ Channel, EventsStoreTypeData: type, EventsStoreTypeValue: value }: Subscribe) {
    const store = state.store(Channel);
    if (type === Start.StartFromFirst) return 0;
    if (type === Start.StartFromLast) return Math.max(store.length - 1, 0);
    if (type === Start.StartAtSequence) return Math.min(Number(value) - 1, store.length);
    // A time is taken a little late.
    const first = type === Start.StartAtTime ? store.findIndex(({ Timestamp = 0n }) => Timestamp > value) : -1;
    return first < 0 ? store.length : first;
  }

  function publish(event: Event) {
    const { EventID, Channel, Metadata, Body, Tags } = event;
    const problem = state.problemOf(event);
    if (problem) return { EventID, Sent: false, Error: problem };
    const delivery = { EventID, Channel, Metadata, Body, Tags };
    if (!event.Store) for (const { outlet } of audience(Type.Events, Channel)) outlet.push(delivery);
    // Confirmed first, stored later.
    else {
      setImmediate(() => {
        const store = state.store(Channel);
        store.push({ ...delivery, Sequence: BigInt(store.length + 1), Timestamp: nowNs() });
        for (const listener of audience(Type.EventsStore, Channel)) catchUp(listener);
      });
    }
    return { EventID, Sent: true };
  }

  function subscribe(request: Subscribe, { signal }: { signal: AbortSignal }) {
    const { ClientID, Channel, Group, EventsStoreTypeData, EventsStoreTypeValue } = request;
    const isStore = request.SubscribeTypeData === Type.EventsStore;
    state.subscriptions.push(request);
    if (state.denied.has(Channel)) throw internal(DENIED);
    if (ClientID === "") throw internal("Error 101: invalid clientID value, cannot be empty");
    if (/\s/.test(Group) || (isStore && Group.includes(":"))) throw internal("nats: invalid queue name");
    if (isStore) {
      if (!/^[\w-]+$/.test(ClientID)) throw internal("stan: invalid clientID");
      if (storeClients.has(ClientID)) throw internal("stan: clientID already registered");
      if (EventsStoreTypeData >= Start.StartAtSequence && EventsStoreTypeValue <= 0n) {
        throw internal("Error 112: invalid subscription type start at sequence value, cannot by 0 or negative");
      }
      storeClients.add(ClientID);
    }
    const outlet = new Outlet<object>(state, signal, () => {
      listeners.delete(listener);
      if (isStore) storeClients.delete(ClientID);
    });
    const listener = { request, outlet };
    setTimeout(() => {
      if (outlet.ended) return;
      listeners.add(listener);
      if (!isStore) return;
      if (!state.cursors.has(cursorOf(request))) state.cursors.set(cursorOf(request), startOf(request));
      catchUp(listener);
    }, REGISTRATION_MS);
    return outlet;
  }

  return {
    subscribeToEvents: subscribe,
    subscribeToRequests: subscribe,

    sendEvent(event) {
      const result = publish(event);
      if (result.Error) throw internal(result.Error);
      return result;
    },

    async *sendEventsStream(events) {
      let count = 0;
      for await (const event of events) {
        count++;
        const result = publish(event);
        if (event.Store || !result.Sent) yield result;
      }
      if (count > 0) state.batches.push(count);
    },

    async sendRequest(request, { signal }) {
      const problem = request.Timeout <= 0 ? "Error 109: invalid set timeout value" : state.problemOf(request);
      if (problem) throw internal(problem);
      const isCommand = request.RequestTypeData === Request_RequestType.Command;
      const ReplyChannel = `_INBOX.${crypto.randomUUID()}`;
      const answered = new Promise<Response>((resolve) => inboxes.set(ReplyChannel, resolve));
      for (const { outlet } of audience(isCommand ? Type.Commands : Type.Queries, request.Channel)) {
        outlet.push({ ...request, ReplyChannel });
      }
      const response = await Promise.race([answered, sleep(request.Timeout, undefined, { ref: false, signal })]);
      inboxes.delete(ReplyChannel);
      if (!response) throw internal("Error 301: timeout for request message");
      return { ...response, ReplyChannel: "", ...(isCommand && { Body: new Uint8Array(), Metadata: "" }) };
    },

    sendResponse(response) {
      inboxes.get(response.ReplyChannel)?.(response);
      return {};
    },
  };
}
