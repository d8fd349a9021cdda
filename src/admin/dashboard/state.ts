import { type Data, get } from "./api.ts";
import { History } from "./history.ts";

/** What every page shares: the latest overview, and the past ones for the charts. */
class ServerState {
  overview: Data<"Overview"> | undefined;
  /** Sent, delivered and acknowledged, each per second. */
  readonly rates = new History(3);
  /** Queued messages and dead letters. */
  readonly depths = new History(2);
  #measured: Data<"Overview"> | undefined;

  /** By the server's clock, which need not agree with the browser's. */
  secondsSince(time: string): number {
    return (Date.parse(this.overview?.now ?? time) - Date.parse(time)) / 1000;
  }

  async refresh(): Promise<Data<"Overview">> {
    const now = await get<Data<"Overview">>("overview");
    this.overview = now;
    const before = this.#measured?.started_at === now.started_at ? this.#measured : undefined;
    const seconds = before ? this.secondsSince(before.now) : Number.POSITIVE_INFINITY;
    // An action refreshes at once, and so short a time would make a spike of a few messages.
    if (Math.abs(seconds) < 0.5) return now;
    const totals = ["sent", "delivered", "acknowledged"] as const;
    if (before && seconds > 0) this.rates.add(totals.map((total) => (now[total] - before[total]) / seconds));
    this.depths.add([now.queued, now.dead_letters]);
    this.#measured = now;
    return now;
  }
}

export const server = new ServerState();
