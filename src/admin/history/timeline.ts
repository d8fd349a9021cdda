export const STEP_MS = 5000;
/** An hour, from the first point to the last. */
export const MAX_POINTS = 3_600_000 / STEP_MS + 1;

/** Null where the figure was not known. */
export type Series = (number | null)[];

/** Adds to the end, and lets the oldest go. */
export function append<T>(points: T[], point: T): void {
  if (points.push(point) > MAX_POINTS) points.shift();
}

/** Per second. Unknown if the running total has started again. */
export function rateOf(before: number | undefined, after: number, spanMs: number): number | null {
  return before === undefined || after < before ? null : Math.round(((after - before) * 100_000) / spanMs) / 100;
}
