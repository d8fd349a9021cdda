import type { StompClient, TestFrame } from "../support/stomp-client.ts";

/** A client that never waits: it is told of each message and receipt, and counts its errors. */
export class Peer {
  readonly client: StompClient;
  onMessage: (message: TestFrame) => void = () => {};
  readonly #awaited: (() => void)[] = [];
  #asked = 0;

  constructor(client: StompClient, errors: Map<string, number>) {
    this.client = client;
    let answered = 0;
    client.socket.on("data", () => {
      for (const each of client.frames.splice(0)) {
        if (client.socket.destroyed) return;
        const { message, "receipt-id": receiptId } = each.headers;
        if (each.command === "MESSAGE") this.onMessage(each);
        else if (each.command === "RECEIPT" && receiptId === String(++answered)) this.#awaited.shift()?.();
        else {
          const problem = each.command === "ERROR" ? message : `unexpected ${each.command}`;
          errors.set(problem, (errors.get(problem) ?? 0) + 1);
        }
      }
    });
  }

  ask(command: string, headers: Record<string, string | number>, onReceipt = () => {}, body?: Buffer) {
    this.#awaited.push(onReceipt);
    this.client.write(command, { ...headers, receipt: ++this.#asked }, body);
  }

  get gone() {
    return this.client.ended || this.client.socket.destroyed;
  }

  get waiting() {
    return this.#awaited.length;
  }
}
