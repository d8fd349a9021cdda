import type { LogFields, LogLevel } from "./telemetry.ts";

export interface LogEntry {
  readonly time: number;
  readonly level: Exclude<LogLevel, "silent">;
  readonly message: string;
  readonly fields: LogFields;
}

/** At a terminal, the entry with this message is shown as a block of labelled lines. */
const READY_MESSAGE = "Stompgate is ready";
const READY_LABELS = new Map([
  ["stomp", "STOMP"],
  ["tls", "STOMP over TLS"],
  ["ws", "WebSocket"],
  ["grpc", "KubeMQ gRPC"],
  ["admin", "Dashboard"],
  ["backend", "Back end"],
  ["dataDir", "Data folder"],
]);

const MAX_VALUE_LENGTH = 2048;
const OWN_KEYS = new Set(["time", "level", "message"]);
// Characters with which a client could forge or disguise a log line: controls, line separators and the marks that
// reorder text. JSON.stringify lets most of them through.
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const BARE_WORD = /^[^\s"=\\]+$/;
const STYLES = { bold: 1, dim: 2, debug: 2, info: 32, warn: 33, error: 31, link: 36 } as const;

type Paint = (style: keyof typeof STYLES, text: string) => string;

export function clip(text: string, length = MAX_VALUE_LENGTH): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

function harmless(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The fields that have a value, with long text cut short. */
export function presentFields(fields: LogFields): [string, string | number | boolean][] {
  return Object.entries(fields).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, typeof value === "string" ? clip(value) : value]],
  );
}

export function formatJson({ time, level, message, fields }: LogEntry): string[] {
  const rest = presentFields(fields).map(([key, value]) => [OWN_KEYS.has(key) ? `_${key}` : key, value]);
  const line = { time: new Date(time).toISOString(), level, message, ...Object.fromEntries(rest) };
  return [harmless(JSON.stringify(line))];
}

export function textFormatter(colour: boolean): (entry: LogEntry) => string[] {
  const paint: Paint = (style, text) => (colour ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text);
  return ({ time, level, message, fields }) => {
    if (message === READY_MESSAGE) return readyBlock(fields, paint);
    const pairs = presentFields(fields).map(([key, value]) => {
      const text = BARE_WORD.test(String(value)) ? String(value) : JSON.stringify(value);
      return ` ${paint("dim", `${harmless(key)}=`)}${harmless(text)}`;
    });
    const when = paint("dim", new Date(time).toTimeString().slice(0, 8));
    return [`${when} ${paint(level, level.toUpperCase().padEnd(5))} ${harmless(message)}${pairs.join("")}`];
  };
}

function readyBlock({ version, runtime, ...rest }: LogFields, paint: Paint): string[] {
  const rows = presentFields(rest).map(([key, value]) => ({
    label: harmless(READY_LABELS.get(key) ?? key),
    value: harmless(String(value)),
  }));
  const width = Math.max(...rows.map(({ label }) => label.length));
  const title = harmless(version ? `Stompgate ${version} is ready` : READY_MESSAGE);
  return [
    "",
    `  ${paint("bold", title)}${runtime ? paint("dim", harmless(` on ${runtime}`)) : ""}`,
    "",
    ...rows.map(
      ({ label, value }) =>
        `  ${paint("dim", label.padEnd(width))}  ${value.includes("://") ? paint("link", value) : value}`,
    ),
    "",
  ];
}
