// Asks a command and a query that succeed and fail, with kubemq-js, and prints the outcomes.
import { CommandsClient, QueriesClient } from "kubemq-js";

const [address, channel] = process.argv.slice(2);
const outcomes = [];
for (const Client of [CommandsClient, QueriesClient]) {
  const client = new Client({ address, clientId: "asker" });
  for (const wish of ["succeed", "fail"]) {
    const { executed, error, body = [] } = await client.send({ channel, body: Buffer.from(wish), timeout: 20_000 });
    outcomes.push([executed, error, Client === QueriesClient ? Buffer.from(body).toString() : ""]);
  }
}
console.log(JSON.stringify(outcomes));
process.exit(0);
