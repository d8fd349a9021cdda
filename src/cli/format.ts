// Figures and tables for people. Every cell is made printable here, since most hold a client's text.
import { printable } from "./terminal.ts";

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"];
const GAP = "  ";
/** A longer cell pushes the rest of its own row along, and no other. */
const MAX_COLUMN_WIDTH = 60;

/** Nothing is shown as a dash. */
export type Cell = string | number | null | undefined;
export type Columns<Row> = Readonly<Record<string, (row: Row) => Cell>>;

export function table<Row>(rows: readonly Row[], columns: Columns<Row>): string {
  const cellsOf = (row: Row): Cell[] => Object.values(columns).map((cellOf) => cellOf(row));
  return aligned([Object.keys(columns), ...rows.map(cellsOf)]);
}

/** Names beside their values. Those that have none are left out. */
export function facts(values: Readonly<Record<string, Cell>>): string {
  return aligned(Object.entries(values).filter(([, value]) => value !== null && value !== undefined));
}

function aligned(rows: readonly Cell[][]): string {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? "")) || "-"));
  const widthOf = (column: number): number =>
    texts.reduce((widest, row) => Math.max(widest, Math.min(row[column]?.length ?? 0, MAX_COLUMN_WIDTH)), 0);
  const widths = texts[0]?.map((_, column) => widthOf(column)) ?? [];
  const lineOf = (row: string[]): string => row.map((text, column) => text.padEnd(widths[column] ?? 0)).join(GAP);
  return texts.map((row) => `${lineOf(row).trimEnd()}\n`).join("");
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytes(size: number): string {
  const unit = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), SIZES.length - 1);
  return `${tenths(size / 1024 ** unit)} ${SIZES[unit]}`;
}

export function tenths(value: number): number {
  return Math.round(value * 10) / 10;
}

export function duration(seconds: number): string {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)}h${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86_400)}d${Math.floor((whole % 86_400) / 3600)}h`;
}

/** An ISO time, to the second. */
export function moment(time: string): string {
  return time.replace(/\.\d+Z$/, "Z");
}
