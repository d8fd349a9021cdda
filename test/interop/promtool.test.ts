import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { samplesIn } from "../admin/samples.ts";
import { type Admin, BACK_ENDS, startAdmin, startAdminOn } from "../admin/support.ts";
import { groupOn, needsPostgres, ownPostgres } from "../group/support.ts";
import { definitionsFileOf } from "../support/definitions.ts";
import { temporaryFolder } from "../support/server.ts";
import { skipWithout } from "../support/tools.ts";

function promtool(args: string[], input = "") {
  const { status, stdout, stderr, error } = spawnSync("promtool", args, { input, encoding: "utf8" });
  return { status, output: error?.message ?? stdout + stderr };
}

const hasPromtool = promtool(["--version"]).status === 0;
const needsPromtool = {
  skip: skipWithout(hasPromtool, "no promtool on PATH; Debian's prometheus package has it"),
};

async function everythingFrom(admin: Admin) {
  await (await admin.connect({ host: "shop" })).send('/queue/a"}\\\\é', "one");
  return (await admin.metrics()) + (await (await admin.request("GET", "/metrics/channels")).text());
}

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: promtool finds nothing wrong with the metrics`, needsPromtool, async (t) => {
    const { admin } = await startAdminOn(t, backEnd);
    const metrics = await everythingFrom(admin);
    assert.match(metrics, /^kubemq_stomp_connections 1$/m);
    assert.match(metrics, /^kubemq_stomp_queue_messages\{queue="a\\".*"\} 1$/m);
    assert.deepEqual(promtool(["check", "metrics"], metrics), { status: 0, output: "" });
  });
}

test("promtool accepts the alert rules", needsPromtool, () => {
  const { status, output } = promtool(["check", "rules", "deploy/alerts.yml"]);
  assert.match(output, /SUCCESS: [1-9]\d* rules found/);
  assert.equal(status, 0);
});

test("each alert fires for a server that is ill, and not for one that is well", needsPromtool, () => {
  const { status, output } = promtool(["test", "rules", "test/interop/alerts.test.yml"]);
  assert.equal(status, 0, output);
  const named = (file: string) => new Set(readFileSync(file, "utf8").match(/Stompgate[A-Z]\w+/g));
  assert.deepEqual(named("test/interop/alerts.test.yml"), named("deploy/alerts.yml"));
});

const needsBoth = { skip: needsPromtool.skip || needsPostgres.skip };

/** Only a queue outside the default host has every label, and only a group's member has the group's metrics. */
async function samplesOfEveryKind(t) {
  const definitionsFile = definitionsFileOf(t, { vhosts: [{ name: "shop" }] });
  const admin = await startAdmin(t, { dataDir: temporaryFolder(t), definitionsFile });
  const member = await groupOn(t, (await ownPostgres(t)).url()).active();
  const ofGroup = await (await fetch(`${member.admin}/metrics`)).text();
  assert.deepEqual(promtool(["check", "metrics"], ofGroup), { status: 0, output: "" });
  return new Map([...samplesIn(ofGroup), ...samplesIn(await everythingFrom(admin))]);
}

/** Each PromQL query of the Grafana dashboard, with its variables filled in, and the labels that its legend shows. */
function grafanaQueries(): { query: string; shown: string[] }[] {
  const { panels, templating } = JSON.parse(readFileSync("deploy/grafana.json", "utf8"));
  const variables = templating.list.filter(({ type }) => type === "query");
  const lookUps = variables.map(({ query }) => {
    const [, expr, label] = /^label_values\((.+), (\w+)\)$/.exec(query);
    return { expr, legendFormat: `{{${label}}}` };
  });
  return [...lookUps, ...panels.flatMap(({ targets = [] }) => targets)].map(({ expr, legendFormat }) => {
    let query = expr.replaceAll("$__rate_interval", "5m");
    for (const { name } of variables) query = query.replaceAll(`$${name}`, ".*");
    assert.doesNotMatch(query, /\$/, "a variable that the dashboard lacks");
    return { query, shown: legendFormat.match(/(?<=\{\{)\w+/g) ?? [] };
  });
}

test("the alerts and Grafana's queries name only series and labels that are served", needsBoth, async (t) => {
  const served = [...(await samplesOfEveryKind(t)).keys(), "up"];
  const rules = readFileSync("deploy/alerts.yml", "utf8").split("- alert:").slice(1);
  const alerts = rules.map((rule) => ({
    query: /expr:(.*?)\n +(for|labels):/s.exec(rule)[1],
    shown: rule.match(/(?<=\$labels\.)\w+/g),
  }));
  for (const { query, shown } of [...alerts, ...grafanaQueries()]) {
    const grouped = (query.match(/(?<=\b(by|on) \()[^)]*/g) ?? []).flatMap((list) => list.split(", "));
    for (const [, name, matchers = ""] of query.matchAll(/\b((?:kubemq|process)_\w+|up)(\{.*?\})?/g)) {
      const series = served.find((each) => each.split("{")[0] === name) ?? assert.fail(`${name} is not served`);
      const labels = ["job", "instance", ...(series.match(/(?<=[{,])\w+(?==")/g) ?? [])];
      const wanted = [...(matchers.match(/\w+(?=(=|!=|=~|!~)")/g) ?? []), ...grouped, ...shown];
      assert.deepEqual(
        wanted.filter((label) => !labels.includes(label)),
        [],
        `${name} in ${query}`,
      );
    }
  }
});

test(
  "each of Grafana's queries, run on a real scrape, gives a result with its legend's labels",
  needsBoth,
  async (t) => {
    const input_series = [...(await samplesOfEveryKind(t))].map(([series, value]) => ({
      series: series.includes("{") ? series.replace("{", '{instance="a",') : `${series}{instance="a"}`,
      values: `0+${value}x10`,
    }));
    const queries = grafanaQueries();
    assert.ok(queries.length > 30);
    const promql_expr_test = queries.map(({ query, shown }) => {
      // A result that lacks a label matches the vector that has none.
      const labelled = query + shown.map((label) => ` unless on (${label}) vector(1)`).join("");
      return { expr: `count(${labelled}) > bool 0`, eval_time: "10m", exp_samples: [{ labels: "{}", value: 1 }] };
    });
    const file = join(temporaryFolder(t), "queries.yml");
    writeFileSync(file, JSON.stringify({ tests: [{ interval: "1m", input_series, promql_expr_test }] }));
    const { status, output } = promtool(["test", "rules", file]);
    assert.equal(status, 0, output);
  },
);
