import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { uniqueName } from "../support/server.ts";
import { bodiesIn, startAdmin } from "./support.ts";

for (const backEnd of KUBEMQ_BACKENDS) {
  for (const fault of ["refuse", "stall"] as const) {
    test(`${backEnd.name}: when the link to KubeMQ fails (${fault}), channels are unavailable and never empty`, async (t) => {
      const proxy = await startFaultProxy(t, await backEnd.start(t));
      const admin = await startAdmin(t, { kubemqAddress: proxy.address, kubemqGraceSeconds: 1 });
      const name = `dlq.${uniqueName()}`;
      const path = `/api/channels/queues/${name}`;
      await admin.send("queues", name, { body: "kept" });
      proxy[fault]();
      const reads = ["/api/channels", path, `${path}/messages`, `${path}/dead-letters`, `${path}/export`];
      // At first the gateway has not noticed, and then it has.
      for (const isNoticed of [false, true]) {
        if (isNoticed) await eventually(() => !admin.broker.available);
        await Promise.all([
          ...reads.map((each) => admin.refused(503, /not available/, "GET", each)),
          admin.refused(503, /not available/, "POST", `${path}/move-back`),
        ]);
      }
      await admin.refused(503, /not available/, "DELETE", `${path}/messages`);
      assert.equal((await admin.get("/api/overview")).queued, null);
      proxy.heal();
      await eventually(() => admin.broker.available);
      assert.deepEqual(await bodiesIn(admin, name), ["kept"]);
    });
  }
}
