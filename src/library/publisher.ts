import { type Deferred, defer } from "../broker/confirmation.ts";
import type { Sessions } from "../session/sessions.ts";
import { type Body, frameOf, type HeaderValues, LocalClient, StompError } from "./local-client.ts";

/** Of the memory budget, for the messages that wait for their confirmation. One larger message may pass alone. */
const WAITING_SHARE = 1 / 4;
/** Roughly what waiting costs besides the frame. */
const OVERHEAD_BYTES = 512;

interface Unconfirmed {
  readonly frame: Uint8Array;
  readonly outcome: Deferred<void>;
}

/** Sends the application's messages in order, on one connection. A refusal fails that message, and not the others. */
export class Publisher {
  readonly #sessions: Sessions;
  /** By receipt, oldest first. */
  readonly #unconfirmed = new Map<string, Unconfirmed>();
  #client: LocalClient | undefined;
  #published = 0;
  #bytes = 0;

  constructor(sessions: Sessions) {
    this.#sessions = sessions;
  }

  async publish(destination: string, body: Body, headers?: HeaderValues): Promise<void> {
    const receipt = String(++this.#published);
    const frame = frameOf("SEND", { receipt, destination }, headers, body);
    if (this.#bytes > 0 && this.#bytes + frame.length > this.#sessions.services.budget.limit * WAITING_SHARE)
      throw new StompError(
        "limit exceeded",
        "Too many messages wait for confirmation. Await some before publishing more.",
      );
    const outcome = defer();
    this.#client ??= this.#connect();
    this.#client.write(frame);
    this.#unconfirmed.set(receipt, { frame, outcome });
    this.#bytes += frame.length + OVERHEAD_BYTES;
    return outcome.promise;
  }

  #connect(): LocalClient {
    let confirmed = 0;
    const client = new LocalClient(this.#sessions, ({ command, headers }) => {
      if (command !== "RECEIPT") return;
      confirmed++;
      this.#take(headers.get("receipt-id") as string)?.resolve();
    });
    void client.ended.then((error = new StompError("broker unavailable", "The connection was lost.")) => {
      // Those that were taken up may have had their effect, so only the rest are safe to send again.
      let inDoubt = client.refusedReceipt === undefined ? Infinity : client.sendsTaken - confirmed;
      this.#client = undefined;
      for (const [receipt, { frame }] of this.#unconfirmed) {
        if (inDoubt-- > 0 || receipt === client.refusedReceipt) this.#take(receipt)?.reject(error);
        else {
          this.#client ??= this.#connect();
          this.#client.write(frame);
        }
      }
    });
    return client;
  }

  #take(receipt: string): Deferred<void> | undefined {
    const taken = this.#unconfirmed.get(receipt);
    this.#unconfirmed.delete(receipt);
    if (taken) this.#bytes -= taken.frame.length + OVERHEAD_BYTES;
    return taken?.outcome;
  }
}
