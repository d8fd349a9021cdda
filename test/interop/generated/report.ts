// Shows a script as frames, with what came back from each server.
import { inStreams } from "./compare.ts";
import type { Finding } from "./hunt.ts";
import type { Verdict } from "./judge.ts";
import { frameText, type Observation } from "./script.ts";

const UNSHRUNK_LINES = 8;

function linesOf({ connected, deliveries, refused, unanswered }: Observation, shows: (header: string) => boolean) {
  const shown = (headers: Record<string, string>) =>
    Object.fromEntries(Object.entries(headers).filter(([name]) => shows(name)));
  return [
    ...(connected && Object.keys(shown(connected)).length > 0 ? [frameText("CONNECTED", shown(connected))] : []),
    ...inStreams(deliveries).map(({ client, body, headers }) => {
      const marks = headers.redelivered === "true" && { redelivered: "true" };
      const { subscription, ...rest } = { ...marks, ...shown(headers), subscription: headers.subscription };
      return `${client}/${subscription} gets ${frameText("", rest, body)}`;
    }),
    ...Object.entries(refused).map(([client, words]) => `${client} is refused: ${words}`),
    ...(unanswered ? ["no answer"] : []),
  ];
}

/** With a `kind`, ends at that difference, and leaves out the headers that have no part in it. */
export function transcript({ theirs, ours, differences, script }: Verdict, kind?: string): string {
  const wanted = differences.find((each) => each.kind === kind);
  const lines: string[] = [];
  for (let index = 0; index <= (wanted?.index ?? theirs.length - 1); index++) {
    const here = differences.filter((each) => each.index === index && (!wanted || each === wanted));
    const shows = (name: string) => !wanted || here.some(({ header }) => header?.name === name);
    const [left, right] = [theirs, ours].map((side) => linesOf(side[index], shows));
    const isAlike = here.length === 0 && `${left}` === `${right}`;
    const isIdleDrain = index >= script.steps.length && isAlike && left.length === 0;
    if (wanted && isIdleDrain && !/DISCONNECT|short/.test(`${theirs[index].wrote}`)) continue;
    const under = (label: string, seen: string[]) => seen.map((line) => `      ${label.padEnd(7)} ${line}`);
    const orNothing = (seen: string[]) => (seen.length > 0 ? seen : ["nothing"]);
    lines.push(
      ...theirs[index].wrote.map((line) => `  ${line}`),
      ...(isAlike ? under("both", left) : [...under("broker", orNothing(left)), ...under("ours", orNothing(right))]),
      ...[...new Set(here.map((each) => each.kind))].map((each) => `      ^^^^^^^ ${each}`),
    );
  }
  return lines.join("\n");
}

export function report(findings: Finding[]): string {
  const heading = ({ kind, seeds }: Finding) => `${String(seeds.length).padStart(5)} x ${kind}`;
  const sections = findings.map((finding) => {
    const forms = finding.forms.map(({ verdict, isShrunk, seeds: [seed, ...alike] }) => {
      const frames = transcript(verdict, finding.kind);
      if (!isShrunk) return `Seed ${seed}, not shrunk, ends:\n${frames.split("\n").slice(-UNSHRUNK_LINES).join("\n")}`;
      const script = JSON.stringify(verdict.script).replaceAll("'", "\\u0027");
      return `Seed ${seed}, and ${alike.length} like it:\n${frames}\n  --script '${script}'`;
    });
    const seeds = finding.seeds.toSorted((one, other) => one - other).slice(0, 12);
    return `==== ${heading(finding).trim()} (seeds ${seeds.join(" ")})\n${forms.join("\n\n")}`;
  });
  return [...sections, findings.map(heading).join("\n") || "No difference"].join("\n\n");
}
