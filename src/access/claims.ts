/** What a token, or the application, says of someone. */
export type Claims = Readonly<Record<string, unknown>>;

/** OAuth puts a list in these as one text, with spaces between. */
const SPACED = ["scope", "scp"];

/** A dot in `name` is part of it, as in a URL, or else leads into an object, as in `realm_access.roles`. */
export function claimIn(claims: unknown, name: string): unknown {
  if (typeof claims !== "object" || claims === null) return undefined;
  const own = (key: string): unknown => (Object.hasOwn(claims, key) ? (claims as Claims)[key] : undefined);
  let found = own(name);
  for (let dot = name.indexOf("."); dot >= 0 && found === undefined; dot = name.indexOf(".", dot + 1))
    found = claimIn(own(name.slice(0, dot)), name.slice(dot + 1));
  return found;
}

/** As texts, whether it holds one or a list. */
export function valuesOf(claims: Claims, name: string): string[] {
  const claim = claimIn(claims, name);
  if (typeof claim === "string" && SPACED.includes(name)) return claim.split(" ");
  return [claim]
    .flat()
    .filter((each) => ["string", "number", "boolean"].includes(typeof each))
    .map(String);
}
