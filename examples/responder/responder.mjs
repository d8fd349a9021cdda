// Answers every tour's /command/demo and /query/demo with a KubeMQ SDK. The tours show how a STOMP client answers.
import { CommandsClient, QueriesClient } from "kubemq-js";

const address = process.env.KUBEMQ_GRPC_ADDRESS || "localhost:50000";

for (const Client of [CommandsClient, QueriesClient]) {
  const client = new Client({ address, clientId: "demo-responder" });
  await client.ping();

  // The channel "demo" is /command/demo or /query/demo to a STOMP client.
  await client.subscribe({ channel: "demo" }, (error, request) => {
    if (error) return console.error(error.message);
    const wish = Buffer.from(request.body).toString();
    if (wish === "ignore") return;
    // The SDK sends a body only in answer to a query.
    const outcome =
      wish === "fail" ? { executed: false, error: "asked to fail" } : { executed: true, body: Buffer.from("42") };
    client.response({ id: request.id, replyChannel: request.replyChannel, ...outcome }).catch(console.error);
  });
}
console.log(`Answering /command/demo and /query/demo through ${address}`);
