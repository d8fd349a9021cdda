// An action reaches only what was shown or counted.
import assert from "node:assert/strict";
import { test } from "node:test";
import { enqueueAll, numbers } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { oneAtATime } from "../support/queues.ts";
import { uniqueName } from "../support/server.ts";
import { bodiesIn, kill, startAdmin } from "./support.ts";

const Q = "/api/channels/queues";

for (const backEnd of [undefined, ...KUBEMQ_BACKENDS]) {
  test(`${backEnd?.name ?? "embedded"}: a purge, a move and a move back spare what came after a listing`, async (t) => {
    const admin = await startAdmin(t, backEnd && { kubemqAddress: await backEnd.start(t) });
    await eventually(() => admin.broker.available);
    for (const [listing, act] of [
      ["", (path, through) => admin.call("DELETE", `${path}/messages?through=${through}`)],
      ["/messages", (path, through) => admin.call("POST", `${path}/move`, { through, to: uniqueName() })],
      ["/dead-letters", (path, through) => admin.call("POST", `${path}/move-back`, { through })],
    ]) {
      const name = `dlq.${uniqueName()}`;
      await enqueueAll(admin.broker, name, numbers(70));
      const { through } = await admin.get(`${Q}/${name}${listing}`);
      await enqueueAll(admin.broker, name, ["later", "last"]);
      assert.equal((await act(`${Q}/${name}`, through)).count, 70);
      await eventually(async () => (await bodiesIn(admin, name)).join() === "later,last");
      const { messages } = await admin.get(`${Q}/${name}/messages`);
      assert.deepEqual(
        messages.map(({ deliveries }) => deliveries),
        [0, 0],
      );
      await admin.refused(409, /more messages since/, "DELETE", `${Q}/${name}?through=${through}`);
    }
  });
}

test("a search's matches, a group of dead letters and delayed messages are acted on as they were listed", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  const arrive = async (body: string) => {
    await kill(admin, "jobs", { [body]: "no stock" });
    await client.send("/queue/q", `tea ${body}`);
    await client.send("/queue/q", body, { "x-delay": 3_600_000 });
  };
  await arrive("old");
  const [search, groups] = [
    await admin.get(`${Q}/q/messages?search=tea`),
    await admin.get(`${Q}/dlq.jobs/dead-letters`),
  ];
  await arrive("new");
  const { through } = search;
  assert.equal((await admin.get(`${Q}/q/count?search=tea&through=${through}`)).count, 1);
  assert.equal((await admin.call("POST", `${Q}/q/discard`, { search: "tea", through })).count, 1);
  assert.equal((await admin.call("POST", `${Q}/q/deliver-now`, { through })).count, 1);
  await admin.call("POST", `${Q}/dlq.jobs/move-back`, { reason: "no stock", through: groups.through });
  const states = (await admin.get(`${Q}/q/messages`)).messages.map(({ body, state }) => `${body} ${state}`);
  assert.deepEqual(
    [states, await bodiesIn(admin, "jobs")],
    [["old waiting", "tea new waiting", "new delayed"], ["old"]],
  );
  await admin.refused(400, /^through: give it as/, "DELETE", `${Q}/q/messages?through=`);
});

test("a message that has entered a state since the count is spared", async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect();
  await worker.subscribe("/queue/q", oneAtATime);
  await worker.send("/queue/q", "held");
  const held = await worker.message();
  await worker.send("/queue/q", "delayed", { "x-delay": 3_600_000 });
  await worker.send("/queue/q", "waiting");
  const [listed, counted] = [
    await admin.get(`${Q}/q/messages?state=waiting`),
    await admin.get(`${Q}/q/count?state=waiting`),
  ];
  await admin.call("POST", `${Q}/q/pause`);
  await worker.nack(held);
  await admin.call("POST", `${Q}/q/deliver-now`);
  await admin.refused(400, /through of a count/, "POST", `${Q}/q/discard`, {
    state: "waiting",
    through: listed.through,
  });
  await admin.refused(400, /no other selection/, "POST", `${Q}/q/discard`, { search: "x", through: counted.through });
  await admin.call("POST", `${Q}/q/discard`, { state: "waiting", through: counted.through });
  assert.deepEqual([counted.count, await bodiesIn(admin, "q")], [1, ["held", "delayed"]]);
});

test("a bound is refused once its sequences name other messages", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, {}, { clock });
  for (const [pattern, name, waitMs] of [
    ["store", "s", 1],
    ["queues", "q", 25 * 3_600_000],
  ] as const) {
    const path = `/api/channels/${pattern}/${name}`;
    for (const body of ["1", "2"]) await admin.send(pattern, name, { body });
    const { through } = await admin.get(`${path}/messages`);
    await admin.send(pattern, name, { body: "later" });
    assert.equal((await admin.call("DELETE", `${path}/messages?through=${through}`)).count, 2);
    await admin.call("DELETE", path);
    clock.advance(waitMs);
    await eventually(async () => {
      const [row] = await admin.broker.channels
        .list({ pattern, name, offset: 0, limit: 1 })
        .then((all) => all.channels);
      return row === undefined;
    });
    await admin.send(pattern, name, { body: "new" });
    await admin.refused(409, /other messages under those sequences/, "DELETE", `${path}/messages?through=${through}`);
    assert.equal((await admin.get(`${path}/messages/1`)).body, "new");
  }
});
