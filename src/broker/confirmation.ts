/**
 * Resolves once an operation has taken effect, or rejects with a `BrokerError`. `undefined` means that the operation
 * has already taken effect. Operations in one commit or call may share one promise. A caller may ignore the promise,
 * which never counts as an unhandled rejection.
 */
export type Confirmation = Promise<void> | undefined;

export interface Deferred<T> {
  readonly promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** A promise settled from outside, whose rejection need not be observed. */
export function defer<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void;
  let reject!: (reason: unknown) => void;
  const promise = new Promise<T>((onValue, onFailure) => {
    resolve = onValue;
    reject = onFailure;
  });
  promise.catch(() => {});
  return { promise, resolve, reject };
}
