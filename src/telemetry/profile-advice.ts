import type { FeatureUse } from "./compatibility.ts";

/** What would serve the clients that the compatibility report has seen. */
export interface ProfileAdvice {
  readonly summary: string;
  /** The profile that serves most of their features. */
  readonly profile: string | undefined;
  /** Single settings that would serve the clients as well as a profile. Empty if some feature needs a profile. */
  readonly settings: string[];
  /** The features that would still be ignored or refused. */
  readonly unserved: string[];
}

export function verdictOn(uses: readonly FeatureUse[]): ProfileAdvice {
  const features = uses.filter(({ kind }) => kind !== "habit" && kind !== "no prefix");
  const curable = features.filter(({ remedy }) => remedy);
  const servedBy = (profile: string | undefined): FeatureUse[] =>
    curable.filter(({ remedy }) => remedy?.profiles.includes(profile as string));
  const profiles = [...new Set(curable.flatMap(({ remedy }) => remedy?.profiles ?? []))];
  const most = Math.max(...profiles.map((profile) => servedBy(profile).length));
  const best = profiles.filter((profile) => servedBy(profile).length === most);
  const [profile] = best;
  const settings = curable.every(({ remedy }) => remedy?.setting)
    ? [...new Set(curable.map(({ remedy }) => remedy?.setting as string))]
    : [];
  const served = servedBy(profile);
  const unserved = [...new Set(features.filter((use) => !served.includes(use)).map(({ name }) => name))];

  const alone = settings.length > 0 ? `, or only ${settings.join(" and ")}` : "";
  const advice = profile
    ? `Set STOMPGATE_PROFILE=${best.join(" or ")}${alone}.`
    : "No client has used a feature that another profile would turn on.";
  const rest =
    unserved.length > 0 ? ` ${profile ? "That leaves" : "No setting helps with"}: ${unserved.join(", ")}.` : "";
  return { summary: advice + rest, profile, settings, unserved };
}
