import uPlot from "uplot";
import { h, update } from "./dom.ts";
import { compact, number } from "./format.ts";
import type { History } from "./history.ts";

const HEIGHT = 180;
/** The time axis grows from the first to the second. */
const SPAN_SECONDS = [30, 600] as const;
// A canvas cannot follow the theme, so these are colours that read on both.
const COLOURS = { blue: "#6675f5", green: "#17a583", amber: "#dd9020", red: "#e5566a" } as const;
const AXIS = { stroke: "#7d8699", font: "11px system-ui, sans-serif", ticks: { show: false } };

type Colour = keyof typeof COLOURS;

export class Chart {
  readonly element: HTMLElement;
  readonly #plot: uPlot;
  readonly #history: History;
  readonly #series: [label: string, colour: Colour][];
  readonly #legend = h("div", { class: "legend" });
  readonly #note = h("p", { class: "chart-note" });
  readonly #resizes: ResizeObserver;

  constructor(title: string, history: History, series: Record<string, Colour>) {
    this.#history = history;
    this.#series = Object.entries(series);
    const area = h("div", { class: "plot", role: "img", "aria-label": `Chart: ${title}` });
    const heading = h("header", {}, h("h2", {}, title), this.#legend);
    this.element = h("section", { class: "card chart" }, heading, area, this.#note);
    this.#plot = new uPlot(this.#options(), [[], ...history.series.map(() => [])], area);
    this.#resizes = new ResizeObserver(() => this.#plot.setSize({ width: area.clientWidth, height: HEIGHT }));
    this.#resizes.observe(area);
  }

  draw(): void {
    const { times, series } = this.#history;
    this.#plot.setData([times, ...series]);
    const unknown = times.length > 0 && series.every((values) => values.every((value) => value === null));
    update(this.#note, unknown && "Unavailable from this back end");
    this.#showValues();
  }

  dispose(): void {
    this.#resizes.disconnect();
    this.#plot.destroy();
  }

  /** Those under the pointer, or else the latest. */
  #showValues(): void {
    const point = this.#plot?.cursor.idx ?? -1;
    const entries = this.#series.map(([label, colour], index) => {
      const value = this.#history.series[index]?.at(point) ?? null;
      const entry = h("span", {}, label, h("b", {}, value === null ? "–" : number(value)));
      entry.style.setProperty("--series", COLOURS[colour]);
      return entry;
    });
    this.#legend.replaceChildren(...entries);
  }

  #options(): uPlot.Options {
    const timeRange = (): uPlot.Range.MinMax => {
      const end = this.#history.times.at(-1) ?? Date.now() / 1000;
      const start = Math.min(this.#history.times[0] ?? end, end - SPAN_SECONDS[0]);
      return [Math.max(start, end - SPAN_SECONDS[1]), end];
    };
    const lines = this.#series.map(([label, colour], index) => ({
      label,
      stroke: COLOURS[colour],
      fill: index === 0 ? `${COLOURS[colour]}1c` : undefined,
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
        {
          ...AXIS,
          size: 28,
          space: 80,
          grid: { show: false },
          values: (_plot, times) => times.map((time) => new Date(time * 1000).toTimeString().slice(0, 8)),
        },
        { ...AXIS, size: 46, grid: { stroke: "#7d869926", width: 1 }, values: (_plot, values) => values.map(compact) },
      ],
      series: [{}, ...lines],
      hooks: { setCursor: [() => this.#showValues()] },
    };
  }
}
