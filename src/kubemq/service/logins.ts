import { Code, ConnectError } from "@connectrpc/connect";
import { AuthenticationError, type Credentials, type Principal } from "../../access/gatekeeper.ts";
import { kubemqError } from "./errors.ts";
import type { ServiceOptions } from "./options.ts";
import type { Peer } from "./peer.ts";

/** How long a verdict serves a connection's further calls, and so how soon a reload or an expiry bites. */
const TOKEN_TRUST_MS = 1000;
/** Longer, because checking a password is slow on purpose. */
const PASSWORD_TRUST_MS = 10_000;
const MAX_TOKENS_PER_CONNECTION = 16;

interface Verdict {
  readonly principal: Promise<Principal>;
  trustedUntil: number;
}

/** Turns a call's `authorization`, or its connection's certificate, into a principal. */
export class Logins {
  readonly #options: ServiceOptions;
  readonly #verdicts = new WeakMap<Peer, Map<string, Verdict>>();

  constructor(options: ServiceOptions) {
    this.#options = options;
  }

  identify(peer: Peer, authorization: string): Promise<Principal> {
    const { clock } = this.#options;
    const verdicts = this.#verdicts.get(peer) ?? new Map<string, Verdict>();
    const known = verdicts.get(authorization);
    if (known && clock.elapsed() < known.trustedUntil) return known.principal;

    const credentials = credentialsOf(peer, authorization);
    const verdict = { principal: this.#check(peer, credentials, !known), trustedUntil: Number.POSITIVE_INFINITY };
    verdict.principal.then(
      () => {
        verdict.trustedUntil = clock.elapsed() + (credentials.login === undefined ? TOKEN_TRUST_MS : PASSWORD_TRUST_MS);
      },
      () => verdicts.delete(authorization),
    );
    if (!known && verdicts.size >= MAX_TOKENS_PER_CONNECTION) verdicts.delete(verdicts.keys().next().value as string);
    this.#verdicts.set(peer, verdicts.set(authorization, verdict));
    return verdict.principal;
  }

  async #check(peer: Peer, credentials: Credentials, isFirst: boolean): Promise<Principal> {
    const { gatekeeper, reporter } = this.#options;
    const who = peer.logFields;
    try {
      const principal = await gatekeeper.authenticate(credentials, peer.gone.signal);
      peer.hasLoggedIn = true;
      if (isFirst && gatekeeper.requiresLogin) reporter.audit("auth.success", { ...who, identity: principal.identity });
      return principal;
    } catch (error) {
      if (!(error instanceof AuthenticationError)) throw error;
      reporter.audit("auth.failure", { ...who, reason: error.reason });
      if (credentials.passcode !== undefined) throw kubemqError(421, error.message);
      throw new ConnectError("Authorization token is not supplied", Code.Unauthenticated);
    }
  }
}

/** A JWT has no colon, so a colon means `login:passcode`. */
function credentialsOf({ host: address, certificateName }: Peer, authorization: string): Credentials {
  const colon = authorization.indexOf(":");
  if (colon < 0) return { address, certificateName, passcode: authorization.replace(/^Bearer +/i, "") || undefined };
  return { address, certificateName, login: authorization.slice(0, colon), passcode: authorization.slice(colon + 1) };
}
