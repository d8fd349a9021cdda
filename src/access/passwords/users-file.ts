import { type PasswordHash, parseHash } from "./hash.ts";

// One `login:hash` to a line. Blank lines, and lines that start with "#", are skipped. Logins are kept in NFC.

export type Users = ReadonlyMap<string, PasswordHash>;

const MAX_LOGIN_LENGTH = 256;

/** Says why a login cannot go in the file, or nothing if it can. */
export function loginProblem(login: string): string | undefined {
  if (login === "") return "the login is empty";
  if (login.length > MAX_LOGIN_LENGTH) return `a login has at most ${MAX_LOGIN_LENGTH} characters`;
  if (/[:\p{Cc}]/u.test(login)) return 'a login cannot hold ":" or a control character';
  if (login !== login.trim() || login.startsWith("#"))
    return 'a login cannot start with "#", or start or end with a space';
  return undefined;
}

/** Errors give a line's number and never its text, which could be a password. */
export function parseUsers(text: string): Users {
  const users = new Map<string, PasswordHash>();
  for (const [index, line] of linesOf(text).entries()) {
    const entry = entryOf(line);
    if (!entry) continue;
    const refuse = (problem: string): Error => new Error(`line ${index + 1}: ${problem}`);
    const hash = parseHash(entry.hash);
    if (!hash) throw refuse("it is not a login, a colon and a usable scrypt hash, as stompgate add-user writes them");
    const problem = loginProblem(entry.login);
    if (problem) throw refuse(problem);
    if (users.has(entry.login)) throw refuse(`${JSON.stringify(entry.login)} is on an earlier line too`);
    users.set(entry.login, hash);
  }
  return users;
}

/** The file's text with this login's line replaced or added, and all other lines kept. */
export function withUser(text: string, login: string, hash: string): string {
  const lines = text.trim() === "" ? [] : linesOf(text.trimEnd());
  const index = lines.findIndex((line) => entryOf(line)?.login === login);
  lines[index < 0 ? lines.length : index] = `${login}:${hash}`;
  return `${lines.join("\n")}\n`;
}

function linesOf(text: string): string[] {
  return text.split(/\r\n?|\n/);
}

function entryOf(line: string): { login: string; hash: string } | undefined {
  if (/^\s*(#|$)/.test(line)) return undefined;
  const [login = "", ...rest] = line.split(":");
  return { login: login.trim().normalize(), hash: rest.join(":").trim() };
}
