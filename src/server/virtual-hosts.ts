// Which virtual host a client enters, and on what terms.

import type { Principal, Tenant } from "../access/gatekeeper.ts";
import { respectingOwners } from "../access/policy/owned-queues.ts";
import { UNRESTRICTED } from "../access/policy/policy.ts";
import type { Broker } from "../broker/broker.ts";
import {
  DEFAULT_HOST,
  HOST_PREFIX,
  hostCalled,
  isTemporary,
  isTemporaryHere,
  prefixOfHost,
} from "../broker/channel.ts";
import { BrokerError } from "../broker/errors.ts";
import { type HostView, viewOf } from "../routing/host-view.ts";
import type { Definitions } from "./definitions/read.ts";
import type { Settings } from "./settings.ts";

/** Most clients put the server's address in `host`, and mean no virtual host by it. */
const ADDRESS = /^(localhost|[\d.]+|\[?[\da-f]*:[\da-f:.]*\]?)(:\d+)?$|^$/i;

export class VirtualHosts {
  /** Replaced at each reload. */
  definitions: Definitions;
  readonly #settings: Settings;
  readonly #broker: Broker;
  readonly #views = new Map<string, HostView>();

  constructor(settings: Settings, broker: Broker, definitions: Definitions) {
    this.definitions = definitions;
    this.#settings = settings;
    this.#broker = broker;
  }

  /** `named` is what the client gave as its host. Throws if it may not enter. */
  enter(principal: Principal, named: string, protocol: "stomp" | "grpc"): { tenant: Tenant; broker: HostView } {
    if (principal === UNRESTRICTED) return { tenant: UNRESTRICTED, broker: this.viewOf(DEFAULT_HOST) };
    const { identity } = principal;
    const host = this.#choose(identity, named);
    const refusal = this.#whyNot(identity, host);
    if (refusal) throw new BrokerError("denied", refusal);
    const broker = this.viewOf(host);
    // A gateway in front of this server has virtual hosts of its own, and sends their channels' whole names.
    const takesPrefixes = protocol === "grpc" && !this.#settings.definitionsFile;
    const user = this.definitions.users.get(identity);
    let seen: Definitions | undefined;
    let permissions: ReturnType<Tenant["permissions"]>;
    const tenant: Tenant = {
      ...principal,
      host,
      maxConnections: { host: this.definitions.hosts.get(host)?.maxConnections, user: user?.maxConnections },
      mayImpersonate: user?.mayImpersonate === true,
      may: respectingOwners(principal, broker.declarations, protocol === "grpc" ? isTemporaryHere : isTemporary),
      mayName: (channel) => takesPrefixes || !channel.startsWith(HOST_PREFIX),
      permissions: () => {
        if (seen === this.definitions) return permissions;
        seen = this.definitions;
        // A client that has lost its entry keeps the old one until its connection has been ended.
        if (!this.#whyNot(identity, host)) permissions = seen.permissions.get(identity)?.get(host);
        return permissions;
      },
      whyWithdrawn: () => principal.whyWithdrawn?.() ?? this.#whyNot(identity, host),
    };
    return { tenant, broker };
  }

  #choose(identity: string, named: string): string {
    const { hosts, permissions, declaresHosts } = this.definitions;
    if (hostCalled(named, this.#settings.defaultVhost) === DEFAULT_HOST) return DEFAULT_HOST;
    const isRefusable = declaresHosts || this.#settings.profile === "rabbitmq";
    if (hosts.has(named) || (isRefusable && !ADDRESS.test(named))) return named;
    const own = [...(permissions.get(identity)?.keys() ?? [])];
    return own.length === 1 ? (own[0] as string) : DEFAULT_HOST;
  }

  #whyNot(identity: string, host: string): string | undefined {
    const { hosts, permissions, users } = this.definitions;
    const name = JSON.stringify(host.slice(0, 256));
    if (host !== DEFAULT_HOST && !hosts.has(host))
      return `There is no virtual host ${name}. Name "/", or have the operator declare it in STOMPGATE_DEFINITIONS_FILE, or list it in STOMPGATE_DEFAULT_VHOST as a name for "/".`;
    // The identity is "" only on a server that asks nobody to log in.
    const needsEntry = host === DEFAULT_HOST ? users.has(identity) : identity !== "";
    if (!needsEntry || permissions.get(identity)?.has(host)) return undefined;
    return `${JSON.stringify(identity)} has no entry in permissions for the virtual host ${name}.`;
  }

  viewOf(host: string): HostView {
    // The default host's channels have no prefix, so its clients use the back end as it is.
    if (host === DEFAULT_HOST) return this.#broker as Broker & HostView;
    const view = this.#views.get(host) ?? viewOf(this.#broker, prefixOfHost(host));
    this.#views.set(host, view);
    return view;
  }
}
