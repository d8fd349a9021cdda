// What an operator sees of clients, whichever protocol they speak.

const MAX_NAME_LENGTH = 256;

/** A name that a client gave itself, short enough to keep. A slice would keep all of a long one alive. */
export function shortName(name: string): string {
  return name.length > MAX_NAME_LENGTH ? [...name.slice(0, MAX_NAME_LENGTH)].join("") : name;
}
