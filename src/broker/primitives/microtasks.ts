/** Gives a function that runs `action` in a microtask, once, however often it is called before then. */
export function coalesced(action: () => void): () => void {
  let isDue = false;
  const run = (): void => {
    isDue = false;
    action();
  };
  return () => {
    if (isDue) return;
    isDue = true;
    queueMicrotask(run);
  };
}

/**
 * Remembers the last result until the next microtask. The broker hands a message to all its receivers in one go, so
 * they share one result, and the cache does not keep the message alive afterwards.
 */
export function memoizeLast<Input, Output>(make: (input: Input) => Output): (input: Input) => Output {
  let last: { readonly input: Input; readonly output: Output } | undefined;
  const forgetSoon = coalesced(() => {
    last = undefined;
  });
  return (input) => {
    if (!last || last.input !== input) {
      last = { input, output: make(input) };
      forgetSoon();
    }
    return last.output;
  };
}
