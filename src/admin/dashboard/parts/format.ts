const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"];
const MAX_INDENTS = 20;

export function number(value: number): string {
  return (value < 100 ? TENTHS : WHOLE).format(value);
}

export function compact(value: number): string {
  return COMPACT.format(value);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytes(size: number): string {
  const unit = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), SIZES.length - 1);
  return `${number(size / 1024 ** unit)} ${SIZES[unit]}`;
}

export function duration(seconds: number): string {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86_400)} d ${Math.floor((whole % 86_400) / 3600)} h`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Leaves out the middle of a long text, since names that begin alike often differ at the end. */
export function abridged(text: string, length = 120): string {
  return text.length > length ? `${text.slice(0, length / 2)}…${text.slice(-length / 2)}` : text;
}

export function dateTime(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** With its date, unless that is today's. */
export function shortTime(time: string): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : dateTime(time);
}

/** Offset, bytes and their ASCII, sixteen to a line. */
export function hexDump(base64: string): string {
  const lines = atob(base64).match(/.{1,16}/gs) ?? [];
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");
  return lines
    .map((line, index) => {
      const codes = Array.from(line, (character) => hex(character.charCodeAt(0), 2));
      return `${hex(index * 16, 6)}  ${codes.join(" ").padEnd(47)}  ${line.replace(/[^ -~]/g, ".")}`;
    })
    .join("\n");
}

/** Changes only the space between tokens: printing what was parsed would round a long number. Other text is left alone. */
export function indentJson(text: string): string {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const lineEnd = (): string => `\n${"  ".repeat(Math.min(depth, MAX_INDENTS))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (/^[{[,]$/.test(token)) return token + lineEnd();
    if (/^[}\]]$/.test(token)) return lineEnd() + token;
    return token === ":" ? ": " : token.trim();
  });
}
