// Scripts that mean something to every broker.
import { answer, INDIVIDUAL, prefetch, type Script } from "./stage.ts";

const T = { transaction: "t" };

const TRANSACTIONS: Script[] = [
  {
    title: "a transaction's messages arrive at COMMIT, in order, on queues and topics",
    async play(s) {
      const [queue, topic, sender] = [await s.subscriber(s.queue), await s.subscriber(s.topic), await s.connect()];
      await sender.call("BEGIN", T);
      for (const body of ["a", "b"]) {
        for (const destination of [s.queue, s.topic]) sender.write("SEND", { destination, ...T }, body);
      }
      await sender.send(s.queue, "outside");
      await s.see("queue before", queue, 1);
      await s.see("topic before", topic, 0);
      await sender.call("COMMIT", T);
      await s.see("queue after", queue, 2);
      await s.see("topic after", topic, 2);
    },
  },
  {
    title: "ABORT and DISCONNECT drop what a transaction holds, and leave another alone",
    async play(s) {
      const [consumer, sender] = [await s.subscriber(s.queue), await s.connect()];
      for (const transaction of ["aborted", "committed", "abandoned"]) {
        await sender.call("BEGIN", { transaction });
        sender.write("SEND", { destination: s.queue, transaction }, transaction);
      }
      await sender.call("ABORT", { transaction: "aborted" });
      await sender.call("COMMIT", { transaction: "committed" });
      await s.leave(sender);
      await s.see("got", consumer, 1);
    },
  },
  ...["COMMIT", "ABORT"].flatMap((ending): Script[] => [
    {
      title: `receipts in a transaction that ends with ${ending}`,
      async play(s) {
        const client = await s.connect();
        client.write("BEGIN", { ...T, receipt: "begin" });
        client.write("SEND", { destination: s.queue, ...T, receipt: "inside" }, "a");
        client.write("SEND", { destination: s.queue, receipt: "outside" }, "b");
        await client.until(() => client.frames.some((each) => each.headers["receipt-id"] === "outside"), "a receipt");
        await s.seeAll("before", client, 2);
        client.write(ending, { ...T, receipt: "end" });
        await s.seeAll("after", client, s.profile === "rabbitmq" && ending === "COMMIT" ? 2 : 1);
      },
    },
    {
      title: `an ACK and a SEND in a transaction that ends with ${ending}`,
      async play(s) {
        await s.send(s.queue, "a b");
        const [worker, results] = [await s.subscriber(s.queue, INDIVIDUAL), await s.subscriber(`${s.queue}.out`)];
        const [first] = await s.see("worker", worker, 2);
        await worker.call("BEGIN", T);
        worker.write("ACK", { id: first.headers.ack, ...T });
        worker.write("SEND", { destination: `${s.queue}.out`, ...T }, "result");
        await worker.call(ending, T);
        await s.see("worker afterwards", worker, 0);
        await s.see("results", results, ending === "COMMIT" ? 1 : 0);
        await s.leave(worker);
        // Artemis acts on an ACK at once, whatever becomes of its transaction.
        await s.see("left", await s.subscriber(s.queue), ending === "COMMIT" || s.profile === "artemis" ? 1 : 2);
      },
    },
  ]),
  {
    title: "a message whose ACK was aborted can be acknowledged again",
    async play(s) {
      await s.send(s.queue, "a");
      const worker = await s.subscriber(s.queue, INDIVIDUAL);
      const [message] = await s.see("worker", worker, 1);
      await worker.call("BEGIN", T);
      worker.write("ACK", { id: message.headers.ack, ...T });
      await worker.call("ABORT", T);
      await s.attempt("second ACK", () => answer(worker, "ACK", message));
      // Artemis has refused it, and closed the connection.
      if (s.profile !== "artemis") await s.leave(worker);
      await s.see("left", await s.subscriber(s.queue), 0);
    },
  },
  {
    title: "whether an ACK in an open transaction makes room for the next message",
    async play(s) {
      await s.send(s.queue, "a b");
      const worker = await s.subscriber(s.queue, { ...INDIVIDUAL, ...prefetch(1) });
      const [first] = await s.see("first", worker, 1);
      await worker.call("BEGIN", T);
      worker.write("ACK", { id: first.headers.ack, ...T });
      const early = await s.see("before COMMIT", worker, s.profile === "rabbitmq" ? 0 : 1);
      await worker.call("COMMIT", T);
      await s.see("after COMMIT", worker, 1 - early.length);
    },
  },
  {
    title: "unknown, repeated and reused transaction names",
    async play(s) {
      for (const command of ["COMMIT", "ABORT", "SEND"]) {
        await s.attempt(`unknown ${command}`, async () =>
          (await s.connect()).call(command, { ...T, destination: s.queue }),
        );
      }
      await s.attempt("nameless", async () => (await s.connect()).call("BEGIN"));
      const client = await s.connect();
      for (const command of ["BEGIN", "COMMIT", "BEGIN", "ABORT", "BEGIN"]) await client.call(command, T);
      await s.attempt("repeated", () => client.call("BEGIN", T));
    },
  },
];

const DELIVERY: Script[] = [
  ...(["queue", "topic"] as const).map(
    (kind): Script => ({
      title: `the headers of a MESSAGE from a ${kind}`,
      async play(s) {
        const destination = `${s[kind]}.a.b`;
        const [consumer, sender] = [await s.subscriber(destination), await s.connect()];
        const sent = { "content-type": "text/plain", "correlation-id": "c", "reply-to": "/queue/r.s", type: "t" };
        await sender.call("SEND", { destination }, "bare");
        await sender.send(destination, "full", { ...sent, persistent: "true", priority: 4, colour: "red" });
        const shown = [...Object.keys(sent), "persistent", "colour", "destination", "subscription", "redelivered"];
        for (const { text, headers } of await s.take(consumer, 2)) {
          for (const name of [...shown, "content-length", "priority", "expires"]) {
            s.note(`${text} ${name}`, headers[name]);
          }
          s.note(`${text} timestamp`, headers.timestamp?.replace(/\d/g, "0"));
        }
      },
    }),
  ),
  {
    title: "a body with a NUL, and an empty one",
    async play(s) {
      const [consumer, sender] = [await s.subscriber(s.queue), await s.connect()];
      await sender.send(s.queue, "a\0b");
      await sender.send(s.queue, "");
      await sender.call("SEND", { destination: s.queue });
      await s.see("got", consumer, 3, "content-length");
    },
  },
  {
    title: "a line feed in a header, to a 1.1 subscriber",
    async play(s) {
      const consumer = await s.subscriber(s.queue, {}, { "accept-version": "1.1" });
      await s.send(s.queue, "a", { note: "one\\ntwo\\cthree" });
      await s.see("got", consumer, 1, "note");
    },
  },
  {
    title: "a redelivery is marked, and keeps its message-id",
    async play(s) {
      await s.send(s.queue, "a");
      const first = await s.subscriber(s.queue, INDIVIDUAL);
      const [before] = await s.see("first", first, 1, "redelivered");
      await s.leave(first);
      const [after] = await s.see("second", await s.subscriber(s.queue, INDIVIDUAL), 1, "redelivered");
      s.note("same id", before.headers["message-id"] === after.headers["message-id"]);
    },
  },
  {
    title: "CONNECTED's heart-beat",
    async play(s) {
      s.note("none", (await s.connect()).connected.headers["heart-beat"]);
      for (const asked of ["0,0", "1000,1000", "4000,7000", "0,5000", "5000,0", "60000,60000"]) {
        s.note(asked, (await s.connect({ "heart-beat": asked })).connected.headers["heart-beat"]);
      }
    },
  },
  {
    title: "a heart-beat faster than a second",
    async play(s) {
      s.note("agreed", (await s.connect({ "heart-beat": "500,200" })).connected.headers["heart-beat"]);
    },
  },
  ...["client", "client-individual"].map(
    (ack): Script => ({
      title: `prefetch with ack:${ack}`,
      async play(s) {
        await s.send(s.queue, "a b c d e f");
        const worker = await s.subscriber(s.queue, { ack, ...prefetch(2) });
        // Artemis counts bytes, so one message fills this window.
        const window = s.profile === "artemis" ? 1 : 2;
        const held = await s.see("at first", worker, window);
        await answer(worker, "ACK", held[window - 1]);
        await s.see("after an ACK of the last", worker, ack === "client" ? window : 1);
      },
    }),
  ),
  {
    title: "the default prefetch",
    async play(s) {
      const [consumer, sender] = [await s.subscriber(s.queue, INDIVIDUAL), await s.connect()];
      for (let count = 0; count < 1010; count++) sender.write("SEND", { destination: s.queue }, "m");
      await sender.send(s.queue, "m");
      // Artemis stops at 10 KiB of frames, whose number depends on the length of its ids.
      const { length } = await s.take(consumer, s.profile === "artemis" ? 20 : 1000);
      s.note("unacknowledged", length > 1000 ? "over 1000" : length < 100 ? "under 100" : length);
    },
  },
  {
    title: "prefetch and NACK on a topic",
    async play(s) {
      const consumer = await s.subscriber(s.topic, { ...INDIVIDUAL, "prefetch-count": 1 });
      await s.send(s.topic, "a b");
      const [first] = await s.see("at first", consumer, s.profile === "rabbitmq" ? 1 : 2);
      await answer(consumer, "NACK", first);
      await s.see("after NACK", consumer, s.profile === "rabbitmq" ? 1 : 0, "redelivered");
    },
  },
  {
    title: "loose names",
    async play(s) {
      for (const suffix of ["a\\cb", "a b", "a..b", "a-b_c", "a@b", "é"]) {
        for (const kind of ["queue", "topic"] as const) {
          const consumer = await s.subscriber(`${s[kind]}.${suffix}`);
          await s.send(`${s[kind]}.${suffix}`, "m");
          s.note(`${kind} ${suffix}`, (await consumer.message()).headers.destination);
        }
      }
    },
  },
];

export const COMMON = [...TRANSACTIONS, ...DELIVERY];

/** One connection subscribes to each pattern, and a message goes to each name. */
export function wildcards(kind: "queue" | "topic", counts: Record<string, number>): Script[] {
  return Object.entries(counts).map(([pattern, count]) => ({
    title: `the ${kind} pattern ${pattern}`,
    async play(s) {
      const consumer = await s.subscriber(`${s[kind]}.${pattern}`);
      for (const name of ["a", "a.b", "a.c", "a.b.c", "x.b"]) await s.send(`${s[kind]}.${name}`, name);
      await s.seeAll("got", consumer, count, "destination");
    },
  }));
}
