// OpenTelemetry's SDK, which takes its own settings from the standard OTEL_ variables. Loaded only if they ask for it.
import process from "node:process";
import { DiagLogLevel, diag, type Tracer } from "@opentelemetry/api";
import { setGlobalErrorHandler } from "@opentelemetry/core";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { z } from "zod";
import type { Log } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";

const EXPORTERS = {
  "http/protobuf": () => import("@opentelemetry/exporter-trace-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-trace-otlp-http"),
  grpc: () => import("@opentelemetry/exporter-trace-otlp-grpc"),
};
/** The SDK's own default is 2,048, which one burst of messages would fill. At a stop it can send 15,360 at once. */
const MAX_WAITING_SPANS = 15_000;
const QUIET_MS = 60_000;

export interface SpanExport {
  readonly tracer: Tracer;
  /** Sends the spans that wait. Never rejects. */
  close(): Promise<void>;
}

export async function exportSpans(version: string, log: Log, clock: TelemetryClock): Promise<SpanExport> {
  const { env } = process;
  const protocol = (
    env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ||
    env.OTEL_EXPORTER_OTLP_PROTOCOL ||
    "http/protobuf"
  ).trim();
  if (!Object.hasOwn(EXPORTERS, protocol))
    throw new Error(`OTEL_EXPORTER_OTLP_PROTOCOL must be one of ${Object.keys(EXPORTERS).join(", ")}`);
  // In place of a URL that it cannot read, the SDK would send the spans to its default address.
  const name = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"].find((each) => env[each]);
  if (name && protocol !== "grpc" && !z.url({ protocol: /^https?$/ }).safeParse(env[name]).success)
    throw new Error(`${name} must be a URL, such as http://localhost:4318`);

  let quietUntil = Number.NEGATIVE_INFINITY;
  const warn = (cause: unknown): void => {
    if (clock.elapsed() < quietUntil) return;
    quietUntil = clock.elapsed() + QUIET_MS;
    log.warn("Tracing has a problem, so spans may be missing", { cause: String(cause) });
  };
  setGlobalErrorHandler((error) => warn(typeof error === "string" ? error : error.message || error.code));
  const ignore = (): void => {};
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);

  const { OTLPTraceExporter } = await EXPORTERS[protocol as keyof typeof EXPORTERS]();
  const limits = env.OTEL_BSP_MAX_QUEUE_SIZE ? {} : { maxQueueSize: MAX_WAITING_SPANS };
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": "stompgate", "service.version": version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter(), limits)],
  });
  log.info("Traces go out over OTLP", { protocol });
  return { tracer: provider.getTracer("stompgate", version), close: () => provider.shutdown().catch(warn) };
}
