import { ConnectionQuotas } from "../access/clients/quotas.ts";
import type { Clock } from "../broker/clock.ts";
import { ConnectionDirectory } from "../broker/management/connections.ts";
import { Profile } from "../profiles/profile.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import type { Admit } from "./connection.ts";
import { ConnectionSlot } from "./lifecycle/connection-slot.ts";
import { BufferPool } from "./output/buffer-pool.ts";
import { SharedEvents } from "./output/shared-events.ts";
import type { SessionDependencies, SessionServices } from "./services.ts";
import type { Session } from "./session.ts";

/** At shutdown, how long clients have to read their last frames once their receipts are written. */
const DRAIN_LINGER_MS = 1000;

const NO_QUOTAS = new ConnectionQuotas({
  maxConnections: 0,
  maxConnectionsPerAddress: 0,
  maxConnectionsPerIdentity: 0,
});

/** All the STOMP connections of one server, on every listener. */
export class Sessions extends ConnectionDirectory<Session> {
  readonly services: SessionServices;
  readonly slots = new Set<ConnectionSlot>();
  draining = false;
  readonly #quotas: ConnectionQuotas;
  #onEmpty: (() => void) | undefined;

  constructor(dependencies: SessionDependencies) {
    super(dependencies.clock);
    const { settings, broker, clock } = dependencies;
    this.#quotas = new ConnectionQuotas(settings);
    this.services = {
      ...dependencies,
      pool: new BufferPool(),
      profile: new Profile(settings, broker, clock),
      sharedEvents: new SharedEvents(dependencies.budget.open({})),
    };
  }

  readonly admit: Admit = (destroy, host) => {
    const slot = this.#newSlot(this.#quotas, destroy);
    slot.arriveFrom(host);
    return slot;
  };

  /** For the embedding application's own connections, which no limit counts. Returns undefined during shutdown. */
  admitOwn(destroy: () => void): ConnectionSlot | undefined {
    return this.draining ? undefined : this.#newSlot(NO_QUOTAS, destroy);
  }

  /** Call after the policy has changed. */
  resumeSubscriptions(): void {
    for (const session of this.open.values()) session.resumeSubscriptions();
  }

  /** Ends every connection: receipts first, then an ERROR that says why. `clock` times the wait for clients to read it. */
  async drain(clock: Clock): Promise<void> {
    this.draining = true;
    const error = new ProtocolError("server shutting down", "The server is stopping. Connect again shortly.");
    for (const slot of this.slots) slot.dismiss(error);
    const receiptsOf = ({ session }: ConnectionSlot): Promise<void> =>
      new Promise((resolve) => (session ? session.receipts.afterwards(resolve) : resolve()));
    await Promise.all([...this.slots].map(receiptsOf));
    if (this.slots.size === 0) return;
    const cancel = clock.after(DRAIN_LINGER_MS, () => {
      for (const slot of this.slots) slot.destroy();
    });
    await new Promise<void>((resolve) => {
      this.#onEmpty = resolve;
    });
    cancel();
  }

  forget(slot: ConnectionSlot): void {
    this.slots.delete(slot);
    if (this.slots.size === 0) this.#onEmpty?.();
  }

  #newSlot(quotas: ConnectionQuotas, destroy: () => void): ConnectionSlot {
    const slot = new ConnectionSlot(this, quotas, destroy);
    this.slots.add(slot);
    return slot;
  }
}
