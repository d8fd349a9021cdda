// Hosts in network namespaces, joined by a bridge in this process's own. They all end with this process.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";

const run = (command: string[], script: string) => execFileSync(command[0], [...command.slice(1), "sh", "-ec", script]);
const here = (script: string) => run(["env"], script);

export const addressOf = (number: number) => `10.77.0.${number}`;

export function makeBridge() {
  assert.equal(process.pid, 1, "this changes the network, so it must run in namespaces of its own");
  here(`ip link set lo up; ip link add hub type bridge; ip addr add ${addressOf(1)}/24 dev hub; ip link set hub up`);
}

export async function makeHost(number: number) {
  const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec sleep infinity"]);
  await once(holder.stdout, "data");
  const wrapper = ["nsenter", "--target", String(holder.pid), "--net"];
  const [address, link] = [addressOf(number), `host${number}`];
  here(`ip link add ${link} type veth peer name eth0 netns ${holder.pid}; ip link set ${link} master hub up`);
  run(wrapper, `ip link set lo up; ip addr add ${address}/24 dev eth0; ip link set eth0 up`);
  return {
    address,
    wrapper,
    run: (script: string) => run(wrapper, script),
    /** These two drop packets in silence, and give the function that heals. */
    isolate() {
      here(`ip link set ${link} nomaster`);
      return () => here(`ip link set ${link} master hub`);
    },
    dropWhatGoesTo(other: string) {
      run(wrapper, `ip neigh replace ${other} lladdr 02:00:00:00:00:99 dev eth0`);
      return () => run(wrapper, `ip neigh del ${other} dev eth0`);
    },
  };
}

export type Host = Awaited<ReturnType<typeof makeHost>>;

/** A name server on loopback that gives these addresses for every name. */
export async function serveAddresses(addresses: string[]) {
  const socket = createSocket("udp4").on("message", (query, from) => {
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const records = addresses.map((address) => [
      0xc0,
      12,
      0,
      1,
      0,
      1,
      0,
      0,
      0,
      9,
      0,
      4,
      ...address.split(".").map(Number),
    ]);
    const head = [query[0], query[1], 0x81, 0x80, 0, 1, 0, records.length, 0, 0, 0, 0];
    socket.send(Buffer.from([...head, ...question, ...records.flat()]), from.port, from.address);
  });
  await once(socket.bind(53, "127.0.0.1"), "listening");
}
