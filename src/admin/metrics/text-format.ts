// Prometheus's text format, version 0.0.4.
import { DURATION_BOUNDS, type DurationHistogram } from "../../telemetry/histogram.ts";

export const CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Labels = Readonly<Record<string, string | number>>;

export interface Sample {
  /** `null` is a figure that the back end cannot tell, which gets no line. */
  readonly value: number | null;
  readonly labels?: Labels;
  readonly suffix?: "_bucket" | "_sum" | "_count";
}

export type Metric = readonly [
  name: string,
  type: "counter" | "gauge" | "histogram",
  help: string,
  reading: Sample["value"] | Sample[],
];

export function histogramSamples({ counts, sum }: DurationHistogram, labels: Labels = {}): Sample[] {
  let total = 0;
  const buckets = [...counts].map((count, index): Sample => {
    total += count;
    return { suffix: "_bucket", labels: { ...labels, le: DURATION_BOUNDS[index] ?? "+Inf" }, value: total };
  });
  return [...buckets, { suffix: "_sum", labels, value: sum }, { suffix: "_count", labels, value: total }];
}

export function format(metrics: readonly Metric[]): string {
  return metrics
    .map(([name, type, help, reading]) => {
      const samples = Array.isArray(reading) ? reading : [{ value: reading }];
      return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${samples.map((sample) => lineOf(name, sample)).join("")}`;
    })
    .join("\n");
}

function lineOf(name: string, { value, labels = {}, suffix }: Sample): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(String(text))}"`);
  return value === null ? "" : `${name}${suffix ?? ""}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
}

function escaped(text: string): string {
  return text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
}
