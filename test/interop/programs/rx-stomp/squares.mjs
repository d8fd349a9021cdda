// A service that squares numbers, and two callers that ask it at once.
import { RxStomp, RxStompRPC } from "@stomp/rx-stomp";
import { firstValueFrom } from "rxjs";
import { WebSocket } from "ws";

globalThis.WebSocket ??= WebSocket;

function connect() {
  const stomp = new RxStomp();
  stomp.configure({ brokerURL: process.env.STOMP_URL, connectHeaders: { login: "guest", passcode: "guest" } });
  stomp.stompErrors$.subscribe((error) => console.log(`> error ${error.headers.message}`));
  stomp.activate();
  return stomp;
}

const service = connect();
service.watch("/queue/squares").subscribe(({ headers, body }) => {
  service.publish({
    destination: headers["reply-to"],
    headers: { "correlation-id": headers["correlation-id"] },
    body: String(Number(body) ** 2),
  });
});

async function ask(numbers) {
  const stomp = connect();
  const rpc = new RxStompRPC(stomp);
  const replies = await Promise.all(
    numbers.map((number) => firstValueFrom(rpc.rpc({ destination: "/queue/squares", body: String(number) }))),
  );
  await stomp.deactivate();
  return replies.map(({ body }) => body).join(" ");
}

for (const squares of await Promise.all([ask([1, 2, 3]), ask([4, 5, 6])])) console.log(`> ${squares}`);
await service.deactivate();
