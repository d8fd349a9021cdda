import assert from "node:assert/strict";
import { wireTest } from "../support/wire.ts";

wireTest("a body of several MiB crosses whole", async ({ start, name }) => {
  const client = await (await start()).connect();
  const body = Buffer.alloc(3_000_000, "0123456\0");
  for (const prefix of ["/queue/", "/topic/", "/topic-store/"]) {
    await client.subscribe(prefix + name, { id: prefix });
    await client.send(prefix + name, body);
    assert.ok((await client.message()).body.equals(body));
  }
});
