// Who a TLS peer is, and which of the operator's CAs vouch for it. When a CA is removed from the file, only the clients
// that depend on that CA are disconnected.
import { X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { pemBlocks } from "../pem.ts";
import { alternativeNameIn } from "./alternative-name.ts";
import type { Certificates, ClientCertificate } from "./listener.ts";

const MAX_CHAIN_LENGTH = 10;

/** The CAs in the file, each with its public key, which stays the same when its certificate is renewed. */
type Authorities = ReadonlyMap<X509Certificate, string>;

const parsed = new WeakMap<Certificates, Authorities>();
/** By fingerprint, the client certificates that a full handshake has verified, and the keys of the CAs that they need. */
const verified = new BoundedMap<string, readonly string[]>(100_000);

/**
 * Returns undefined unless the peer's certificate was verified and names someone. `certificates` are those that the
 * handshake used.
 */
export function clientCertificateOf(socket: TLSSocket, certificates: Certificates): ClientCertificate | undefined {
  const peer = socket.authorized ? socket.getPeerCertificate(true) : undefined;
  if (!peer?.raw) return undefined;
  const { fingerprint256, validTo } = new X509Certificate(peer.raw);
  const name: unknown = peer.subject?.CN ?? alternativeNameIn(peer.raw);
  if (typeof name !== "string" || name === "") return undefined;
  // One runtime calls every resumed session authorized, even if its first handshake was not. So a resumed session
  // counts only if a full handshake has put its certificate in `verified`.
  if (!socket.isSessionReused()) verified.set(fingerprint256, keysBehind(peer, authoritiesIn(certificates)));
  const needed = verified.get(fingerprint256);
  if (!needed || Date.parse(validTo) < Date.now()) return undefined;
  return {
    name,
    isTrustedBy(inForce) {
      const keys = inForce ? [...authoritiesIn(inForce).values()] : [];
      return needed.every((key) => keys.includes(key));
    },
  };
}

function authoritiesIn(certificates: Certificates): Authorities {
  const authorities =
    parsed.get(certificates) ??
    new Map(
      pemBlocks(certificates.clientCa ?? "").map(({ pem }) => {
        const authority = new X509Certificate(pem);
        return [authority, authority.publicKey.export({ type: "spki", format: "pem" }).toString()];
      }),
    );
  parsed.set(certificates, authorities);
  return authorities;
}

/** Follows the signatures up from the peer's certificate, through the CA file and any intermediate CAs that it sent. */
function keysBehind(peer: DetailedPeerCertificate, authorities: Authorities): string[] {
  const sent: X509Certificate[] = [];
  for (let link = peer; link?.raw && sent.length < MAX_CHAIN_LENGTH; link = link.issuerCertificate) {
    sent.push(new X509Certificate(link.raw));
    if (link.issuerCertificate === link) break;
  }
  const issuers = [...authorities.keys(), ...sent.filter(({ ca }) => ca)];
  const chain = new Set(sent.slice(0, 1));
  for (const link of chain) {
    const issuer = issuers.find(({ subject, publicKey }) => subject === link.issuer && link.verify(publicKey));
    if (issuer) chain.add(issuer);
  }
  const keys = [...chain].flatMap((link) => authorities.get(link) ?? []);
  // If the chain cannot be followed, the certificate could depend on any CA in the file, so all of them are needed.
  return keys.length > 0 ? keys : [...authorities.values()];
}
