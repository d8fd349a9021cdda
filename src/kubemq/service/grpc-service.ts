import type { Address, Certificates, Listener } from "../../access/network/listener.ts";
import { Quota } from "../../access/network/quota.ts";
import { type ListenerState, listen } from "./listener.ts";
import type { ServiceOptions } from "./options.ts";
import type { Router } from "./router.ts";

export interface GrpcService {
  /** Called once for each address. All listeners share the connection limits, transactions and the query cache. */
  listen(address: Address, certificates: Certificates | undefined): Promise<Listener>;
}

/** KubeMQ's gRPC service over a broker in this process. */
export function grpcService(options: ServiceOptions): GrpcService {
  const startedAt = options.clock.elapsed();
  let router: Promise<Router> | undefined;
  const shared: ListenerState = {
    connections: new Quota(options.settings.maxConnections),
    addresses: new Quota(options.settings.maxConnectionsPerAddress),
    // Many servers never see a gRPC call, and the protobuf libraries cost start-up time and memory.
    router: () => (router ??= import("./router.ts").then(({ Router }) => new Router(options, startedAt))),
  };
  return { listen: (address, certificates) => listen(address, certificates, options, shared) };
}
