import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { reasonOf } from "../api/client.ts";
import { setParameters, useParameters } from "../state/address.ts";
import { type PolledAnswer, useAnswer } from "../state/answer.ts";
import { offers } from "../state/server.ts";
import { chosen, Select } from "./controls.tsx";
import { compact, number } from "./format.ts";
import { OutOfDate } from "./layout.tsx";

const HEIGHT = 160;
const REFRESH_MS = 2500;
const MIN_SPAN_SECONDS = 30;
const SPANS = { all: "All history", "15m": "15 minutes", "5m": "5 minutes" };
// A canvas cannot follow the theme, so these are colours that read on both.
const [BLUE, GREEN, AMBER, RED] = ["#6675f5", "#17a583", "#dd9020", "#e5566a"];
/** By their names in the API. */
const SERIES = {
  send_rate: { label: "In", colour: BLUE },
  deliver_rate: { label: "Out", colour: GREEN },
  settle_rate: { label: "Settled", colour: AMBER },
  queued: { label: "Queued", colour: BLUE },
  dead_letters: { label: "Dead letters", colour: RED },
  depth: { label: "Depth", colour: BLUE },
  unsettled: { label: "Unsettled", colour: AMBER },
};
const AXIS = { stroke: "#7d8699", font: "11px system-ui, sans-serif", ticks: { show: false } };

type SeriesName = keyof typeof SERIES;
type Timeline<Name extends SeriesName> = { times: number[] } & Record<Name, (number | null)[]>;

export function useHistory<T>(path: string): PolledAnswer<T> {
  return useAnswer<T>(path, {}, { everyMs: REFRESH_MS });
}

function timeLabels(_plot: uPlot, times: number[], _axis: number, _space: number, step: number): string[] {
  return times.map((time) => new Date(time * 1000).toTimeString().slice(0, step < 60 ? 8 : 5));
}

/** It reads the data, because around a single point uPlot would suggest a range of years. */
function timeRange({ data: [times] }: uPlot): uPlot.Range.MinMax {
  const end = times[times.length - 1] ?? Date.now() / 1000;
  return [Math.min(times[0] ?? end, end - MIN_SPAN_SECONDS), end];
}

function optionsOf(lines: SeriesName[], onPoint: (index: number | undefined) => void): uPlot.Options {
  const series = lines.map((name, index) => ({
    stroke: SERIES[name].colour,
    fill: index === 0 ? `${SERIES[name].colour}1c` : undefined,
    width: 2,
    points: { show: false },
  }));
  return {
    width: 0,
    height: HEIGHT,
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { x: { range: timeRange }, y: { range: (_plot, _min, max) => [0, Math.max((max ?? 0) * 1.15, 4)] } },
    axes: [
      { ...AXIS, size: 28, space: 80, grid: { show: false }, values: timeLabels },
      { ...AXIS, size: 46, grid: { stroke: "#7d869926", width: 1 }, values: (_plot, values) => values.map(compact) },
    ],
    series: [{}, ...series],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}

interface ChartProps<Name extends SeriesName> {
  readonly title: string;
  readonly history: PolledAnswer<Timeline<NoInfer<Name>>>;
  readonly lines: Name[];
}

export function Chart<Name extends SeriesName>({ title, history: { data, error }, lines }: ChartProps<Name>) {
  const area = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const [point, setPoint] = useState<number>();
  const span = chosen(SPANS, useParameters().span);
  const all = data?.times ?? [];
  const start =
    span === "all" ? 0 : all.findIndex((time) => time >= (all.at(-1) ?? 0) - Number.parseInt(span, 10) * 60);
  const times = all.slice(start);
  const series = lines.map((name): (number | null)[] => data?.[name].slice(start) ?? []);

  useLayoutEffect(() => {
    const element = area.current as HTMLDivElement;
    const made = new uPlot(optionsOf(lines, setPoint), [[], ...lines.map(() => [])], element);
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizes.observe(element);
    plot.current = made;
    return () => {
      resizes.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => plot.current?.setData([times, ...series]), [data, span]);

  const isBlank = series.every((values) => values.every((value) => value === null));
  const blank = times.length > 0 && !offers("local storage") ? "Unavailable from this back end" : "No history yet";
  const at = point === undefined ? undefined : times[point];
  return (
    <section class="card chart" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <Select
          label={`Time shown in ${title}`}
          choices={SPANS}
          value={span}
          onChange={(value) => setParameters({ span: value === "all" ? undefined : value })}
        />
      </header>
      <div class="plot" role="img" aria-label={`Chart: ${title}`} ref={area} />
      <p class="chart-note">{data ? isBlank && blank : error !== undefined && reasonOf(error)}</p>
      <OutOfDate data={data} error={error} />
      <div class="legend">
        {lines.map((name, index) => {
          const { label, colour } = SERIES[name];
          const value = series[index]?.at(point ?? -1) ?? null;
          return (
            <span key={name} style={{ "--series": colour }}>
              {label} <b>{value === null ? "–" : number(value)}</b>
            </span>
          );
        })}
        {at !== undefined && <time>{new Date(at * 1000).toTimeString().slice(0, 8)}</time>}
      </div>
    </section>
  );
}
