import type { AdminOptions } from "../options.ts";
import type { Shape, Traffic, TrafficByProtocol } from "../shapes/index.ts";

export type ProtocolTraffic = Shape<typeof Traffic>;

export type TrafficSources = Pick<AdminOptions, "monitor" | "connections" | "grpcConnections">;

export function trafficByProtocol(sources: TrafficSources): Shape<typeof TrafficByProtocol> {
  const { operations, settled, grpc, sentByApi, refusedByApi } = sources.monitor.counters;
  const [sent, delivered] = [operations.send.success, operations.deliver.success];
  return {
    stomp: { sent, refused: operations.send.error, delivered, settled, connections: sources.connections.open.size },
    grpc: { ...grpc, connections: sources.grpcConnections.open.size },
    api: { sent: sentByApi, refused: refusedByApi, delivered: 0, settled: 0, connections: 0 },
  };
}

export function allTraffic(sources: TrafficSources): ProtocolTraffic {
  const parts = Object.values(trafficByProtocol(sources));
  const sum = (figure: keyof ProtocolTraffic): number => parts.reduce((total, part) => total + part[figure], 0);
  return {
    sent: sum("sent"),
    refused: sum("refused"),
    delivered: sum("delivered"),
    settled: sum("settled"),
    connections: sum("connections"),
  };
}
