// What the workloads' own checkers cannot see: receipts from a deposed server, and standbys that differ.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lastCommitIn } from "../../../src/embedded/storage/file/lineage.ts";
import { Sqlite } from "../../../src/embedded/storage/file/sqlite.ts";
import { Peer } from "../../faults/peer.ts";
import { digestsOf } from "../../support/database.ts";
import { StompClient } from "../../support/stomp-client.ts";
import type { Cluster, Server } from "./cluster.ts";

/**
 * Keeps a connection to each server, past the proxy, and sends on it all the time. A connection is superseded once
 * another server has receipted a frame that was sent after this connection's first RECEIPT. What is sent on it from
 * then on must get no RECEIPT.
 */
export class DeposedWatch {
  readonly faults: string[] = [];
  /** How many frames went to a server that had been superseded. */
  lateFrames = 0;
  isRunning = true;
  readonly #served = new Set<{ server: Server; isSuperseded: boolean }>();

  constructor(servers: Server[]) {
    // A topic's RECEIPT waits for no commit, so only the lease's length stands in its way.
    for (const server of servers)
      for (const destination of ["/topic/probe", "/topic-store/probe"]) void this.#probe(server, destination);
  }

  async #probe(server: Server, destination: string) {
    for (; this.isRunning; await sleep(50)) {
      const client = await StompClient.open(61613, server.host.address).catch(() => undefined);
      if (!(await client?.handshake().catch(() => client.destroy())) || !client) continue;
      const [peer, own] = [new Peer(client, new Map()), { server, isSuperseded: false }];
      for (; !peer.gone && this.isRunning; await sleep(20)) {
        const [isLate, earlier] = [own.isSuperseded, [...this.#served].filter((each) => each.server !== server)];
        this.lateFrames += Number(isLate);
        peer.ask("SEND", { destination }, () => {
          if (isLate) this.faults.push(`a RECEIPT for ${destination} from the deposed ${server.host.address}`);
          for (const each of earlier) each.isSuperseded = true;
          this.#served.add(own);
        });
      }
      client.destroy();
      this.#served.delete(own);
    }
  }
}

/** With a synchronous replica no commit is ever lost, so no server has cause to stop, or to doubt its folder. */
export function assertNoAlarm(server: Server) {
  assert.equal(server.run.child.exitCode, null, server.run.output.stderr);
  const alarm = /^.*(damaged|set aside|has lost commits, which).*$/m.exec(server.log)?.[0];
  assert.equal(alarm, undefined, `${server.host.address} has parted from the journal: ${alarm}`);
}

/** Freezes the active server, and then the standbys, until a try finds all three at the same commit. */
export async function assertStandbysEqual(cluster: Cluster) {
  for (let tries = 1; tries <= 40; tries++) {
    const active = await cluster.activeAmong();
    const copies = mkdtempSync(join(tmpdir(), "stompgate-test-"));
    const files = cluster.servers.map((_, index) => join(copies, String(index), "stompgate.db"));
    try {
      active.run.child.kill("SIGSTOP");
      await sleep(500);
      for (const { run } of cluster.servers) run.child.kill("SIGSTOP");
      await sleep(50);
      for (const [index, { folder }] of cluster.servers.entries())
        cpSync(folder, join(copies, String(index)), { recursive: true });
      for (const { run } of cluster.servers) run.child.kill("SIGCONT");
      const positions = await Promise.all(
        files.map(async (file) => (await Sqlite.using(file, lastCommitIn))?.position),
      );
      if (new Set(positions).size === 1) {
        const [first, ...others] = await Promise.all(files.map((file) => Sqlite.using(file, digestsOf)));
        return assert.deepEqual(others, [first, first], "a server has parted from the journal: its tables differ");
      }
    } finally {
      rmSync(copies, { recursive: true });
    }
    cluster.servers.forEach(assertNoAlarm);
    await sleep(500);
  }
  assert.fail("the standbys never caught up");
}
