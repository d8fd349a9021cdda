import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { sourceOf } from "../../src/access/network/addresses.ts";
import { PasswordCheckQueue } from "../../src/access/passwords/check-queue.ts";
import { Passwords } from "../../src/access/passwords/passwords.ts";
import { parseUsers } from "../../src/access/passwords/users-file.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { usersText } from "./support.ts";

/** A line whose one running check lasts until `release` is called. */
function blockedLine(waiting = 100) {
  const clock = new FakeClock();
  const line = new PasswordCheckQueue({ running: 1, waiting, suspectWaitMs: 20_000, waitMs: 600_000 }, clock);
  const events: string[] = [];
  const joined: Promise<unknown>[] = [];
  let unblock = () => {};
  void line.run({ source: "", isSuspect: () => false }, () => new Promise<void>((resolve) => (unblock = resolve)));
  const join = (name: string, { suspect = false, signal = undefined as AbortSignal | undefined } = {}) => {
    const run = line.run({ source: name[0], isSuspect: () => suspect, signal }, async () => events.push(name));
    joined.push(run.catch((error) => events.push(`${name} ${error.reason}`)));
  };
  const release = async () => {
    await turn();
    unblock();
    await Promise.all(joined);
    return events;
  };
  return { clock, line, join, release };
}

test("sources take turns, and within one the unsuspected and the newest go first", async () => {
  const { join, release, clock } = blockedLine();
  join("a1", { suspect: true });
  join("a2");
  join("a3", { suspect: true });
  join("b1");
  join("b2");
  assert.deepEqual(await release(), ["a2", "b2", "a3", "b1", "a1"]);
  assert.equal(clock.timers, 0);
});

test("a full line refuses the source that holds most of it", async () => {
  const { join, release } = blockedLine(3);
  for (const name of ["b1", "a1", "a2", "c1"]) join(name);
  assert.deepEqual(await release(), ["a1 too many logins", "b1", "a2", "c1"]);
});

test("a wait ends at its limit, on an abort, or when the line is cleared", async () => {
  const { join, release, clock, line } = blockedLine();
  const controller = new AbortController();
  join("a1");
  join("a0", { suspect: true });
  clock.advance(20_000);
  clock.advance(579_999);
  join("a2", { signal: controller.signal });
  join("a3");
  clock.advance(1);
  controller.abort();
  line.clear();
  assert.deepEqual(await release(), ["a0 too many logins", "a1 too many logins", "a2 abandoned", "a3 abandoned"]);
});

async function passwordsWith(waiting: number) {
  const clock = new FakeClock();
  const passwords = new Passwords(clock, { running: 1, waiting, suspectWaitMs: 20_000, waitMs: 600_000 });
  passwords.use(parseUsers(await usersText({ alice: "right", bob: "caf\u00e9" })));
  const attempt = (login: string, password: string, address = "192.0.2.1") =>
    passwords.verify([{ login, password }], address).then(
      ({ identity }) => identity,
      (error) => error.reason,
    );
  return { clock, passwords, attempt };
}

const WRONG = "wrong login or passcode";
const BUSY = "too many logins";

test("a login that guesses from its own address may bury is told after 20 s to try again", async () => {
  const { clock, attempt } = await passwordsWith(10);
  await attempt("mallory", "guess");
  for (let count = 0; count < 50; count++) void attempt("mallory", "guess");
  await turn();
  const [, buried, elsewhere] = [
    attempt("eve", "guess"),
    attempt("alice", "right"),
    attempt("alice", "right", "192.0.2.2"),
  ];
  clock.advance(20_000);
  assert.deepEqual([await buried, await elsewhere], [BUSY, "alice"]);
});

test("refusals are delayed more and more after the third, and forgiven after a quiet minute", async () => {
  const { clock, attempt } = await passwordsWith(10);
  for (const guess of ["a", "b", "c"]) assert.equal(await attempt("alice", guess), WRONG);
  for (const delayMs of [250, 500, 1000, 2000, 4000, 4000]) {
    const refusal = attempt("alice", `guess ${delayMs}`);
    await eventually(() => clock.timers === 1, "the delay");
    clock.advance(delayMs - 1);
    assert.equal(clock.timers, 1);
    assert.equal(await attempt("alice", "right"), "alice");
    clock.advance(1);
    assert.equal(await refusal, WRONG);
  }
  assert.equal(await attempt("alice", "d", "192.0.2.2"), WRONG);
  clock.advance(60_000);
  assert.equal(await attempt("alice", "e"), WRONG);
});

// With no room to wait, whatever needs the line while another check runs is refused as busy.

test("a login that was right skips the line, but cannot be used to test guesses", async () => {
  const { attempt } = await passwordsWith(0);
  await attempt("alice", "right");
  const outcomes = await Promise.all([
    attempt("bob", "occupies the line", "192.0.2.9"),
    attempt("alice", "right"),
    attempt("alice", "right", "192.0.2.2"),
    attempt("alice", "a guess"),
    attempt("alice", "right"),
  ]);
  assert.deepEqual(outcomes, [WRONG, "alice", BUSY, BUSY, BUSY]);
});

test("a client that repeats an old password takes no turn, and costs its neighbours nothing", async () => {
  const { attempt } = await passwordsWith(0);
  await attempt("alice", "old");
  await attempt("alice", "right");
  const outcomes = [
    attempt("bob", "occupies the line", "192.0.2.9"),
    attempt("alice", "old"),
    attempt("alice", "right"),
  ];
  assert.deepEqual(await Promise.all(outcomes), [WRONG, WRONG, "alice"]);
});

test("an unknown login goes through the line like any other", async () => {
  const { attempt } = await passwordsWith(0);
  assert.deepEqual(await Promise.all([attempt("nobody", "x"), attempt("__proto__", "x"), attempt("bob", "x")]), [
    WRONG,
    BUSY,
    BUSY,
  ]);
});

test("nothing remembered outlives a change of password or the removal of a user", async () => {
  const { attempt, passwords } = await passwordsWith(10);
  assert.deepEqual([await attempt("alice", "right"), await attempt("alice", "new")], ["alice", WRONG]);
  assert.equal(await attempt("bob", "cafe\u0301"), "bob");
  passwords.use(parseUsers(await usersText({ alice: "new" })));
  assert.deepEqual(
    [await attempt("alice", "right"), await attempt("alice", "new"), await attempt("bob", "cafe\u0301")],
    [WRONG, "alice", WRONG],
  );
});

test("an IPv6 network counts as one source", () => {
  const addresses = ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "2001:db8:0:0:1:2:3:4", "2001:db8:0:1::1"];
  assert.deepEqual(addresses.map(sourceOf), ["192.0.2.1", "192.0.2.1", "2001:db8:0:0", "2001:db8:0:0", "2001:db8:0:1"]);
});
