import assert from "node:assert/strict";
import { test } from "node:test";
import { KUBEMQ_BACKENDS } from "../../support/kubemq-backends.ts";
import { runStompgate } from "../../support/process.ts";
import { startTestServer, uniqueName } from "../../support/server.ts";

for (const backend of [undefined, ...KUBEMQ_BACKENDS]) {
  test(`a group of STOMP responders, one on each server, answers kubemq-js [${backend?.name ?? "embedded"}]`, async (t) => {
    const [kubemqAddress, name] = [await backend?.start(t), uniqueName()];
    const first = await startTestServer(t, { kubemqAddress, grpcPort: 0 });
    const responders = [
      await first.connect(),
      await (backend ? await startTestServer(t, { kubemqAddress }) : first).connect(),
    ];
    let answered = 0;
    for (const responder of responders) {
      for (const id of ["command", "query"])
        await responder.subscribe(`/${id}/${name}`, { id, "stompgate-responder": "true", group: "g" });
      responder.socket.on("data", () => {
        for (const { headers, text } of responder.frames.splice(0)) {
          responder.write(
            "SEND",
            { destination: headers["reply-to"], ...(text === "fail" && { "stomp-error": "refused" }) },
            "42",
          );
          answered++;
        }
      });
    }
    const address = kubemqAddress ?? `127.0.0.1:${first.ports.grpc}`;
    const { exited, output } = runStompgate(t, [address, name], { command: ["node", "test/interop/sdks/ask.mjs"] });
    assert.equal(await exited, 0, output.stderr);
    assert.deepEqual(JSON.parse(output.stdout), [
      [true, "", ""],
      [false, "refused", ""],
      [true, "", "42"],
      [false, "refused", "42"],
    ]);
    assert.equal(answered, 4);
  });
}
