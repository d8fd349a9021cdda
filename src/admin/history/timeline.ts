export const STEP_MS = 5000;
/** An hour, from the first point to the last. */
export const MAX_POINTS = 3_600_000 / STEP_MS + 1;

/** Adds to the end, and drops the oldest point once there is more than an hour of them. */
export function append<T>(points: T[], point: T): void {
  if (points.push(point) > MAX_POINTS) points.shift();
}
