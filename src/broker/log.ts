/** The part of the server's log that code outside `telemetry` uses. Text from a client goes in `fields`. */
export type LogWriter = Record<
  "debug" | "info" | "warn" | "error",
  (message: string, fields?: Readonly<Record<string, string | number>>) => void
>;
