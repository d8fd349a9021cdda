import process from "node:process";
import { formatJson, type LogEntry, presentFields, textFormatter } from "./log-format.ts";
import { type StreamOutput, standardOutput } from "./output.ts";
import { LOG_LEVELS, type Log, type LogFields, type LogLevel } from "./telemetry.ts";
import type { TelemetryClock } from "./time.ts";

/** `console` is one. The message is the server's own text, and what clients wrote is in the fields. */
export type ApplicationLogger = Record<LogEntry["level"], (message: string, fields: LogFields) => unknown>;

export interface LoggerOptions {
  readonly level: LogLevel;
  /** "auto" is text at a terminal and JSON elsewhere. */
  readonly format: "auto" | "text" | "json";
  /** Takes each line, without its line end, in place of standard output. */
  readonly write?: ((line: string) => void) | undefined;
  readonly logger?: ApplicationLogger | undefined;
  readonly clock: TelemetryClock;
}

export class Logger implements Log {
  /** Lines that standard output had no room for, since the start. */
  droppedLines = 0;
  #reportedLines = 0;
  #output: StreamOutput | undefined;
  readonly #callback: LoggerOptions["write"];
  readonly #logger: LoggerOptions["logger"];
  readonly #least: number;
  readonly #format: (entry: LogEntry) => string[];
  readonly #clock: TelemetryClock;

  constructor({ level, format, write, logger, clock }: LoggerOptions) {
    const terminal = !write && level !== "silent" && process.stdout.isTTY === true;
    const colour = terminal && !process.env.NO_COLOR && process.env.TERM !== "dumb";
    this.#format = format === "text" || (format === "auto" && terminal) ? textFormatter(colour) : formatJson;
    this.#least = LOG_LEVELS.indexOf(level);
    this.#clock = clock;
    this.#callback = write;
    this.#logger = logger;
  }

  readonly debug = (message: string, fields?: LogFields): void => this.#log("debug", message, fields);
  readonly info = (message: string, fields?: LogFields): void => this.#log("info", message, fields);
  readonly warn = (message: string, fields?: LogFields): void => this.#log("warn", message, fields);
  readonly error = (message: string, fields?: LogFields): void => this.#log("error", message, fields);

  async flush(): Promise<void> {
    await this.#output?.flush(this.#clock);
  }

  #log(level: LogEntry["level"], message: string, fields: LogFields = {}): void {
    if (LOG_LEVELS.indexOf(level) < this.#least) return;
    const count = this.droppedLines - this.#reportedLines;
    if (count > 0 && this.#write("warn", "Log lines were dropped while nothing read them", { count })) {
      this.#reportedLines = this.droppedLines;
    }
    if (!this.#write(level, message, fields)) this.droppedLines++;
  }

  #write(level: LogEntry["level"], message: string, fields: LogFields): boolean {
    try {
      this.#logger?.[level](message, Object.fromEntries(presentFields(fields)));
      if (this.#logger) return true;
    } catch {
      // The server logs in the middle of its work, which the application's fault must not cut short.
      return false;
    }
    const lines = this.#format({ time: this.#clock.now(), level, message, fields });
    const callback = this.#callback;
    if (callback) {
      for (const line of lines) callback(line);
      return true;
    }
    this.#output ??= standardOutput();
    const output = this.#output;
    return lines.every((line) => output.write(line));
  }
}
