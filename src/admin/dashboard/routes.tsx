import type { VNode } from "preact";
import type { Role } from "../../access/policy/roles.ts";
import { isPattern } from "./channels/names.ts";
import { ChannelPage } from "./pages/channel.tsx";
import { ChannelsPage } from "./pages/channels.tsx";
import { ConnectionPage } from "./pages/connection.tsx";
import { ClosedPage, ConnectionsPage } from "./pages/connections.tsx";
import { OverviewPage } from "./pages/overview.tsx";
import { AuditPage, CompatibilityPage, WarningsPage } from "./pages/reports.tsx";
import { ResendPage } from "./pages/resend.tsx";
import { RoutingPage } from "./pages/routing.tsx";
import { SearchPage } from "./pages/search.tsx";
import { SendPage } from "./pages/send.tsx";
import { SettingsPage } from "./pages/settings.tsx";
import { TailPage } from "./pages/tail.tsx";
import { Heading } from "./parts/layout.tsx";
import { may } from "./state/server.ts";

const ROLES_NEEDED = new Map<string, Role>([
  ["search", "inspect"],
  ["tail", "inspect"],
  ["audit", "inspect"],
  ["send", "operate"],
]);

export function mayOpen(section: string): boolean {
  return may(ROLES_NEEDED.get(section) ?? "monitor");
}

function segmentsOf(path: string): string[] {
  try {
    return path.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

/** The page at an address such as `#/channels/queues/orders`, and the section of the menu that it belongs to. */
export function pageAt(path: string): [section: string, page: VNode] {
  const [section = "", first = "", name = "", sequence = ""] = segmentsOf(path);
  const channel = isPattern(first) && name ? { pattern: first, name } : undefined;
  const needs = channel && sequence ? "send" : section;
  if (!mayOpen(needs))
    return [section, <Heading title="Not allowed" about={`This page needs the role ${ROLES_NEEDED.get(needs)}.`} />];
  switch (section) {
    case "search":
      return [section, <SearchPage />];
    case "connections":
      return [section, first ? <ConnectionPage id={first} /> : <ConnectionsPage />];
    case "closed":
      return ["connections", <ClosedPage />];
    case "channels":
      if (channel && sequence) return [section, <ResendPage queue={channel} sequence={sequence} />];
      return [section, channel ? <ChannelPage {...channel} /> : <ChannelsPage />];
    case "routing":
      return [section, <RoutingPage />];
    case "send":
      return [section, <SendPage preset={channel} />];
    case "tail":
      return [section, <TailPage />];
    case "warnings":
      return [section, <WarningsPage />];
    case "compatibility":
      return [section, <CompatibilityPage />];
    case "audit":
      return [section, <AuditPage />];
    case "settings":
      return [section, <SettingsPage />];
    default:
      return ["overview", <OverviewPage />];
  }
}
