/** Each series of a scrape, as it is written, with its value. */
export function samplesIn(text: string) {
  const lines = text.split("\n").filter((line) => /^\w/.test(line));
  return new Map(lines.map((line) => [line.replace(/ \S+$/, ""), Number(line.split(" ").at(-1))]));
}
