const MAX_POINTS = 600;
/** A longer silence, as in a hidden tab, is drawn as a gap. */
const GAP_SECONDS = 5;

/** The recent values of a few series, as uPlot takes them. */
export class History {
  readonly times: number[] = [];
  readonly series: (number | null)[][];

  constructor(seriesCount: number) {
    this.series = Array.from({ length: seriesCount }, () => []);
  }

  add(values: (number | null)[]): void {
    const now = Date.now() / 1000;
    const last = this.times.at(-1) ?? now - 1;
    if (now <= last) return;
    if (now - last > GAP_SECONDS) this.#push(last + 1, []);
    this.#push(now, values);
  }

  latest(index: number): number | undefined {
    return this.series[index]?.at(-1) ?? undefined;
  }

  #push(time: number, values: (number | null)[]): void {
    this.times.push(time);
    for (const [index, series] of this.series.entries()) series.push(values[index] ?? null);
    if (this.times.length > MAX_POINTS) for (const list of [this.times, ...this.series]) list.shift();
  }
}
