import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import semver from "semver";

interface Locked {
  dev?: boolean;
  resolved?: string;
  engines?: { node?: string };
}

const read = (file: string) => JSON.parse(readFileSync(file, "utf8"));
const locked = Object.entries<Locked>(read("package-lock.json").packages);

test("every production package accepts the lowest Node that we do", () => {
  const lowest = semver.minVersion(read("package.json").engines.node);
  const asking = locked.filter(([path, { dev, engines }]) => path !== "" && !dev && engines?.node);
  assert.notEqual(asking.length, 0);
  assert.deepEqual(
    asking.filter(([, { engines }]) => !semver.satisfies(lowest, engines?.node)).map(([path]) => path),
    [],
  );
});

test("the lock file names no registry", () => {
  assert.deepEqual(
    locked.filter(([, { resolved }]) => resolved).map(([path]) => path),
    [],
  );
});
