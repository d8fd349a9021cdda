import assert from "node:assert/strict";
import { test } from "node:test";
import { unknownHeader, WRITERS_ARGUMENTS } from "../../src/profiles/features.ts";
import { MAX_KEPT, MAX_LOGGED_PER_SECOND } from "../../src/telemetry/audit.ts";
import { MAX_CLIENTS, MAX_UNKNOWN_NAMES } from "../../src/telemetry/compatibility.ts";
import { DURATION_BOUNDS } from "../../src/telemetry/histogram.ts";
import { MAX_WARNINGS } from "../../src/telemetry/warnings.ts";
import { newMonitor } from "./support.ts";

const client = (id: string | number) => ({
  id: `c${id}`,
  clientId: `app${id}`,
  givenId: "",
  remoteAddress: "127.0.0.1:1",
  vhost: "/",
});

test("a flood of one audit event is limited, says how many were left out, and hides no other", () => {
  const { monitor, clock, entries } = newMonitor();
  monitor.audit("operator.purge", { channel: "jobs" });
  for (let attempt = 0; attempt < 1000; attempt++) monitor.audit("auth.failure", { attempt });
  monitor.audit("client.connected", {});
  assert.equal(entries().length, MAX_LOGGED_PER_SECOND + 2);
  clock.advance(1000);
  const { event, count } = entries().at(-1);
  assert.deepEqual([event, count, clock.timers], ["auth.failure", 1000 - MAX_LOGGED_PER_SECOND, 0]);
  monitor.audit("auth.failure", { attempt: 1000 });
  assert.equal(entries().at(-1).attempt, 1000);
  const recent = monitor.auditTrail.recent();
  assert.deepEqual(
    [recent.length, recent[0].fields.attempt, recent.at(-1).event],
    [MAX_KEPT + 2, 1000, "operator.purge"],
  );
  assert.equal(monitor.auditTrail.total("auth.failure"), 1001);
});

test("no operator action is left out, and flushing settles what is owed", async () => {
  const { monitor, clock, entries } = newMonitor();
  for (let count = 0; count < 150; count++) {
    monitor.auditTrail.logAction("operator.close", {});
    monitor.audit("rpc.timeout", {});
  }
  await monitor.flush();
  assert.equal(entries().filter(({ message }) => message === "operator.close").length, 150);
  assert.deepEqual([entries().at(-1).count, clock.timers], [50, 0]);
});

test("a warning is merged and counted, and logged once a minute with its cure", () => {
  const { monitor, clock, entries } = newMonitor();
  for (let second = 0; second <= 60; second++) {
    for (let count = 0; count < 10; count++) monitor.warn("losing events", client(1), "/topic/a");
    clock.advance(1000);
  }
  monitor.warn("ack timeouts", client(1), "/queue/a");
  assert.deepEqual(
    monitor.warnings.list().map(({ kind, count, firstAt, lastAt }) => [kind, count, lastAt - firstAt]),
    [
      ["ack timeouts", 1, 0],
      ["losing events", 610, 60_000],
    ],
  );
  assert.deepEqual(
    entries().map(({ connection, count }) => [connection, count]),
    [
      ["c1", 1],
      ["c1", 601],
      ["c1", 1],
    ],
  );
  assert.match(entries()[2].cure, /ack-timeout/);
});

test("warnings are bounded, and a live one outlasts those that have stopped", () => {
  const { monitor, clock, lines } = newMonitor();
  for (let id = 0; id < 3 * MAX_WARNINGS; id++) {
    monitor.warn("losing events", client(id), "/topic/a");
    monitor.warn("losing events", client("live"), "/topic/a");
    clock.advance(1);
  }
  const warnings = monitor.warnings.list();
  assert.deepEqual([warnings.length, warnings[0].count, lines.length], [MAX_WARNINGS, 3 * MAX_WARNINGS, 10]);
});

test("the compatibility report is bounded, and invented names cannot crowd out known ones", () => {
  const { monitor, lines } = newMonitor();
  for (let id = 0; id < 5000; id++) monitor.noteForeign(unknownHeader(`x-${id}`), client(id));
  monitor.noteForeign(WRITERS_ARGUMENTS, client(1));
  const uses = monitor.compatibility.list();
  assert.deepEqual([uses.length, lines.length], [MAX_UNKNOWN_NAMES + 2, MAX_UNKNOWN_NAMES + 2]);
  assert.deepEqual(
    [uses[0].name, uses[0].count, uses[0].clients.size],
    ["(others)", 5000 - MAX_UNKNOWN_NAMES, MAX_CLIENTS],
  );
  assert.match(uses.find(({ name }) => name === WRITERS_ARGUMENTS.name).advice, /discard/);
});

test("a duration on a bound counts in that bound's bucket", () => {
  const { monitor } = newMonitor();
  for (const seconds of [0, DURATION_BOUNDS[0], DURATION_BOUNDS[0] * 2, 1000]) monitor.observe("send", seconds);
  const { counts, sum } = monitor.durations.send;
  assert.deepEqual([counts[0], counts[1], counts.at(-1), sum.toFixed(4)], [2, 1, 1, "1000.0003"]);
});
