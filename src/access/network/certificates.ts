import { createPrivateKey, createPublicKey, type KeyObject, X509Certificate } from "node:crypto";
import { createSecureContext, type TlsOptions } from "node:tls";
import { causeOf, loadFile } from "../files.ts";
import { orExplain, pemBlocks, TO_PEM } from "../pem.ts";
import type { Certificates } from "./listener.ts";

interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
  readonly clientCaFile: string | undefined;
  readonly requireClientCertificate: boolean;
}

function loadPem<T>(label: string, path: string, parse: (text: string) => T): Promise<T> {
  return loadFile(label, path, parse, { ifNotText: TO_PEM });
}

/** Makes every check that a listener would, so that a reload cannot fail after some listeners have changed over. */
export async function loadCertificates(files: CertificateFiles): Promise<Certificates> {
  const { certFile, keyFile, clientCaFile, requireClientCertificate } = files;
  const chain = await loadPem("STOMPGATE_TLS_CERT_FILE", certFile, parseCertificates);
  const key = await loadPem("STOMPGATE_TLS_KEY_FILE", keyFile, (text) => {
    const privateKey = parsePrivateKey(text);
    const position = chain.findIndex((certificate) => belongTogether(certificate, privateKey));
    if (position < 0) throw new Error(`this key does not match the certificate in ${certFile}`);
    if (position > 0) throw new Error(`this key's certificate must come first in ${certFile}, before those of its CAs`);
    return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  });
  const clientCa =
    clientCaFile && (await loadPem("STOMPGATE_TLS_CLIENT_CA_FILE", clientCaFile, parseCertificates)).join("");
  const certificates = { cert: chain.join(""), key, clientCa, requireClientCertificate };
  try {
    createSecureContext(tlsOptions(certificates));
  } catch (error) {
    throw new Error(`STOMPGATE_TLS_CERT_FILE ${certFile}: TLS cannot use it: ${causeOf(error)}`, { cause: error });
  }
  return certificates;
}

/** For `createServer` and `setSecureContext` of node:tls. */
export function tlsOptions({ cert, key, clientCa, requireClientCertificate }: Certificates): TlsOptions {
  if (clientCa === undefined) return { cert, key };
  return { cert, key, ca: clientCa, requestCert: true, rejectUnauthorized: requireClientCertificate };
}

function parseCertificates(text: string): string[] {
  const blocks = pemBlocks(text).filter(({ label }) => label === "CERTIFICATE");
  if (blocks.length === 0) throw new Error("it holds no PEM certificate (-----BEGIN CERTIFICATE-----)");
  for (const [index, { pem }] of blocks.entries())
    orExplain(`certificate ${index + 1} is damaged`, () => new X509Certificate(pem));
  return blocks.map(({ pem }) => pem);
}

function parsePrivateKey(text: string): KeyObject {
  const block = pemBlocks(text).find(({ label }) => label.endsWith("PRIVATE KEY"));
  if (!block) throw new Error("it holds no PEM private key (-----BEGIN PRIVATE KEY-----)");
  if (/^(-----BEGIN |4,)ENCRYPTED/m.test(block.pem))
    throw new Error("the key is protected by a passphrase; remove that with openssl pkey");
  return orExplain("the private key is damaged", () => createPrivateKey(block.pem));
}

function belongTogether(certificate: string, privateKey: KeyObject): boolean {
  const encode = (key: KeyObject): Buffer => key.export({ type: "spki", format: "der" });
  return encode(new X509Certificate(certificate).publicKey).equals(encode(createPublicKey(privateKey)));
}
