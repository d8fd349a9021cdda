/** The part of a clock that telemetry needs. */
export interface TelemetryClock {
  /** Unix milliseconds. */
  now(): number;
  /** Milliseconds that never jump. */
  elapsed(): number;
  after(delayMs: number, action: () => void): () => void;
}
