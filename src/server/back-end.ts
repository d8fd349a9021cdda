import type { Broker, HostBroker } from "../broker/broker.ts";
import { hostOf } from "../broker/channel.ts";
import { Scheduler } from "../broker/sharing/scheduler.ts";
import { shownNameOf } from "../broker/shown-name.ts";
import type { DeclarationHooks } from "../embedded/declared-queues.ts";
import { openEmbeddedBroker } from "../embedded/open.ts";
import { CLIENTS_LACK } from "../kubemq/client/capabilities.ts";
import type { Foundation } from "./foundation.ts";

export interface BackEnd extends Foundation {
  readonly broker: Broker;
  /** The same object as `broker`, unless the server is a gateway. */
  readonly embedded?: HostBroker;
  readonly scheduler: Scheduler;
  /** Resolves if the storage is lost for good. */
  readonly lost: Promise<Error>;
}

/** Opens the embedded broker, or the gateway if the settings name a KubeMQ. */
export async function openBackEnd(foundation: Foundation): Promise<BackEnd> {
  const { settings, runtime, clock, outsideClock, monitor, storage, queueRules, spans } = foundation;
  const scheduler = new Scheduler(clock, runtime.afterSockets);
  const common = { scheduler, queueRules, router: foundation.definitions.router, log: monitor.log };

  const watched = async <B extends Broker>(broker: B): Promise<B> =>
    spans ? (await import("./traced-broker.ts")).traced(broker, spans.tracer, clock, monitor.counters) : broker;

  if (!settings.kubemqAddress) {
    const opened = await openEmbeddedBroker(settings, {
      ...common,
      clock,
      hooks: hooksFor(foundation),
      onCommit: (seconds) => monitor.syncDurations.observe(seconds),
      storage,
    });
    const embedded = await watched(opened);
    return { ...foundation, broker: embedded, embedded, scheduler, lost: embedded.lost };
  }

  // Connect and the generated code are slow to load, so only a gateway imports them at its start.
  const { Gateway } = await import("../kubemq/client/gateway.ts");
  const broker = await watched(new Gateway(settings, { ...common, clock: outsideClock }));
  if (settings.profile !== "kubemq") {
    const refused = Object.keys(CLIENTS_LACK).join(", ");
    monitor.log.warn("In front of KubeMQ, part of this profile will be refused", {
      profile: settings.profile,
      refused,
    });
  }
  return { ...foundation, broker, scheduler, lost: new Promise(() => {}) };
}

function hooksFor({ settings, access, monitor }: Foundation): DeclarationHooks {
  return {
    neglectedAfterMs: settings.unusedSubscriptionSeconds * 1000,
    readerOf({ reader, roles }) {
      const principal = access.principalOf({ identity: reader, claims: roles });
      return (topic) => principal.may("read", "events", topic);
    },
    onNeglected(queue, { bindings }) {
      monitor.warn(
        "unused subscription",
        { id: "", clientId: bindings[0]?.reader ?? "", givenId: "", remoteAddress: "", vhost: hostOf(queue) },
        `/queue/${shownNameOf(queue)}`,
      );
    },
  };
}
