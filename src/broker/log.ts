/** The part of the server's log that code outside `telemetry` writes to. What a client wrote goes in `fields`. */
export type LogWriter = Record<
  "debug" | "info" | "warn" | "error",
  (message: string, fields?: Readonly<Record<string, string | number>>) => void
>;
