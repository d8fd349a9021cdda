// A responder on KubeMQ's JavaScript SDK. A request whose body is "fail" fails, and "ignore" is never answered.
import kubemq from "kubemq-js";

const options = { address: process.argv[2], clientId: "responder" };

for (const client of [new kubemq.CommandsClient(options), new kubemq.QueriesClient(options)]) {
  await client.subscribe({ channel: "orders.exec" }, (error, request) => {
    if (error) throw error;
    const body = Buffer.from(request.body).toString();
    if (body === "ignore") return;
    const outcome = body === "fail" ? { executed: false, error: "out of stock" } : { executed: true };
    client.response({
      id: request.id,
      replyChannel: request.replyChannel,
      body: Buffer.from(`re: ${body}`),
      ...outcome,
    });
  });
}
