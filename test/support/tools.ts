/** A test's `skip` option. A missing tool is a visible skip on a contributor's machine, and a failure in CI. */
export function skipWithout(present: boolean, lack: string) {
  return !present && process.env.CI !== "true" && lack;
}
