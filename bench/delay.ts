// bun bench/delay.ts <port> <target port>: a TCP proxy on loopback that holds each answer back for 2 ms or a little more.
import net from "node:net";
import process from "node:process";

const DELAY_MS = 2;
const [port, targetPort] = process.argv.slice(2).map(Number) as [number, number];

const server = net.createServer({ noDelay: true }, (client) => {
  const target = net.connect({ host: "127.0.0.1", port: targetPort, noDelay: true });
  client.pipe(target);
  target.on("data", (chunk) => setTimeout(() => client.write(chunk), DELAY_MS));
  client.on("error", () => {}).on("close", () => target.destroy());
  target.on("error", () => {}).on("close", () => client.destroy());
});
server.listen(port, "127.0.0.1", () => console.log("listening"));
process.stdin.resume().on("end", () => process.exit());
