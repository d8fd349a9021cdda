import type { ForeignFeature } from "./telemetry.ts";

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

export function verdictOn(uses: readonly ForeignFeature[]): ProfileAdvice {
  const features = uses.filter(({ kind }) => kind !== "habit");
  const curable = features.filter(({ setting, profiles }) => setting || profiles.length > 0);
  const countFor = (name: string): number => curable.filter(({ profiles }) => profiles.includes(name)).length;
  const named = [...new Set(curable.flatMap(({ profiles }) => profiles))];
  const best = named.filter((name) => countFor(name) === Math.max(...named.map(countFor)));
  const [profile] = best;
  const left = features.filter(({ profiles }) => !profiles.includes(profile as string));
  const settingsFor = (some: ForeignFeature[]): string[] => [...new Set(some.flatMap(({ setting }) => setting ?? []))];
  const settings = curable.every(({ setting }) => setting) ? settingsFor(curable) : [];
  const unserved = left.filter(({ setting }) => !setting).map(({ name }) => name);

  const toSet = [...(profile ? [`STOMPGATE_PROFILE=${best.join(" or ")}`] : []), ...settingsFor(left)].join(" and ");
  const alone = profile && settings.length > 0 ? `, or only ${settings.join(" and ")}` : "";
  const advice = toSet ? `Set ${toSet}${alone}.` : "No client has used a feature that another profile would turn on.";
  const rest =
    unserved.length > 0 ? ` ${toSet ? "That leaves" : "No setting helps with"}: ${unserved.join(", ")}.` : "";
  return { summary: advice + rest, profile, settings, unserved };
}
