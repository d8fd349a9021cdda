import { Code, ConnectError } from "@connectrpc/connect";
import { auditLogin } from "../../../access/clients/audit.ts";
import { AuthenticationError, type Credentials, type Principal } from "../../../access/gatekeeper.ts";
import type { Address, ClientCertificate } from "../../../access/network/listener.ts";
import { BoundedMap } from "../../../broker/primitives/bounded-map.ts";
import { kubemqError } from "../errors.ts";
import type { ServiceOptions } from "../options.ts";
import type { GrpcPeer } from "../peer.ts";

/** For this long, a connection's further calls reuse a token's check. So a changed key or an expiry acts this late. */
const TOKEN_TRUST_MS = 1000;
/** The same for a password. It is longer, because checking a password is slow on purpose. */
const PASSWORD_TRUST_MS = 10_000;
const MAX_TOKENS_PER_CONNECTION = 16;

interface CachedLogin {
  readonly principal: Promise<Principal>;
  /** Whether another call may reuse `principal`: true while the check runs, and for a time after it has passed. */
  isTrusted(): boolean;
}

/** Turns a call's `authorization`, or its connection's certificate, into a principal. */
export class Logins {
  readonly #options: ServiceOptions;
  readonly #logins = new WeakMap<GrpcPeer, BoundedMap<string, CachedLogin>>();

  constructor(options: ServiceOptions) {
    this.#options = options;
  }

  identify(peer: GrpcPeer, client: Address, authorization: string): Promise<Principal> {
    const { clock } = this.#options;
    const logins = this.#logins.get(peer) ?? new BoundedMap<string, CachedLogin>(MAX_TOKENS_PER_CONNECTION);
    const known = logins.get(authorization);
    if (known?.isTrusted()) return known.principal;

    const credentials = credentialsOf(client.host, peer.certificate, authorization);
    const login: CachedLogin = {
      principal: this.#check(peer, client, credentials, known !== undefined),
      isTrusted: () => true,
    };
    login.principal.then(
      (principal) => {
        const until = clock.elapsed() + (credentials.login === undefined ? TOKEN_TRUST_MS : PASSWORD_TRUST_MS);
        login.isTrusted = () => clock.elapsed() < until && !principal.whyWithdrawn?.();
      },
      () => logins.delete(authorization),
    );
    this.#logins.set(peer, logins.set(authorization, login));
    return login.principal;
  }

  async #check(peer: GrpcPeer, client: Address, credentials: Credentials, isRenewal: boolean): Promise<Principal> {
    const { gatekeeper, reporter } = this.#options;
    try {
      const check = gatekeeper.authenticate(credentials, peer.closing.signal);
      return await auditLogin(check, reporter, peer.logFields(client), isRenewal);
    } catch (error) {
      if (!(error instanceof AuthenticationError)) throw error;
      if (credentials.passcode !== undefined) throw kubemqError(421, error.message);
      throw new ConnectError("Authorization token is not supplied", Code.Unauthenticated);
    }
  }
}

/** A JWT has no colon, so a colon means `login:passcode`. */
function credentialsOf(
  address: string,
  certificate: ClientCertificate | undefined,
  authorization: string,
): Credentials {
  const colon = authorization.indexOf(":");
  if (colon < 0) return { address, certificate, passcode: authorization.replace(/^Bearer +/i, "") || undefined };
  return { address, certificate, login: authorization.slice(0, colon), passcode: authorization.slice(colon + 1) };
}
