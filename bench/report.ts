import { writeFileSync } from "node:fs";

/** Each round's figure, by row and then by contender. */
export type Results = Map<string, Map<string, number[]>>;

export function record(results: Results, row: string, contender: string, figure: number): void {
  const cells = results.get(row) ?? new Map<string, number[]>();
  results.set(row, cells.set(contender, [...(cells.get(contender) ?? []), figure]));
}

export function median(figures: readonly number[]): number {
  return [...figures].sort((a, b) => a - b)[Math.floor(figures.length / 2)] ?? Number.NaN;
}

function short(figure: number): string {
  if (figure >= 10_000) return `${Math.round(figure / 1000).toLocaleString("en")}k`;
  return figure >= 100
    ? Math.round(figure).toLocaleString("en")
    : String(Number(figure.toPrecision(figure >= 10 ? 3 : 2)));
}

/** The median, then the lowest and the highest. */
function spread(figures: readonly number[] | undefined): string {
  if (!figures?.length) return "";
  return `${short(median(figures))} (${short(Math.min(...figures))} to ${short(Math.max(...figures))})`;
}

export function table(results: Results): string {
  const columns = [...new Set([...results.values()].flatMap((cells) => [...cells.keys()]))];
  const rows = [...results].map(([row, cells]) => [row, ...columns.map((column) => spread(cells.get(column)))]);
  return [["", ...columns], ["", ...columns].map(() => "---"), ...rows]
    .map((cells) => `| ${cells.join(" | ")} |`)
    .join("\n");
}

/** Round by round, `ours` against the best of the others, for the rows that are rates. */
export function ratios(results: Results, ours: string, others: Readonly<Record<string, readonly string[]>>): Results {
  const compared: Results = new Map();
  for (const [row, cells] of results) {
    for (const [label, names] of Object.entries(others)) {
      const rivals = names.map((name) => cells.get(name)).filter((figures) => figures !== undefined);
      if (rivals.length === 0 || !row.endsWith("/s")) continue;
      for (const [round, figure] of (cells.get(ours) ?? []).entries()) {
        record(
          compared,
          row.replace(/, \S+\/s$/, ""),
          `${ours} ÷ ${label}`,
          figure / Math.max(...rivals.map((figures) => figures[round] ?? 0)),
        );
      }
    }
  }
  return compared;
}

/** One group of bars for each rate, each on its own scale. */
export function writeChart(results: Results, file: string, isOurs: (name: string) => boolean): void {
  const shapes: string[] = [];
  let y = 8;
  for (const [row, cells] of [...results].filter(([name]) => name.endsWith("/s"))) {
    const longest = Math.max(...[...cells.values()].map(median));
    shapes.push(`<text x="12" y="${y + 20}" font-weight="bold">${row}</text>`);
    y += 30;
    for (const [name, figures] of cells) {
      const width = Math.max(1, Math.round((520 * median(figures)) / longest));
      shapes.push(`<text x="104" y="${y + 13}" text-anchor="end">${name}</text>`);
      shapes.push(
        `<rect x="112" y="${y}" width="${width}" height="16" rx="2" fill="${isOurs(name) ? "#0f766e" : "#94a3b8"}"/>`,
      );
      shapes.push(`<text x="${118 + width}" y="${y + 13}">${short(median(figures))}</text>`);
      y += 21;
    }
  }
  const frame = `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="${y + 12}" font-family="sans-serif" font-size="13" fill="#1e293b">`;
  writeFileSync(
    file,
    [
      frame,
      "<title>Throughput beside other brokers</title>",
      '<rect width="100%" height="100%" fill="#fff"/>',
      ...shapes,
      "</svg>\n",
    ].join("\n"),
  );
}
