/** Thrown when a frame needs an answer from the back end first. The frame is read and handled afresh after `until`. */
export class Postponed extends Error {
  readonly until: Promise<void>;

  constructor(until: Promise<unknown>) {
    super("postponed");
    this.until = until.then(() => {});
  }
}
