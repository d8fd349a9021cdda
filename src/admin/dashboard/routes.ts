import { isPattern } from "./channel-facts.ts";
import { channelPage } from "./pages/channel.ts";
import { channelsPage } from "./pages/channels.ts";
import { connectionPage } from "./pages/connection.ts";
import { closedPage, connectionsPage } from "./pages/connections.ts";
import { overviewPage } from "./pages/overview.ts";
import { auditPage, compatibilityPage, warningsPage } from "./pages/reports.ts";
import { sendPage } from "./pages/send.ts";
import { settingsPage } from "./pages/settings.ts";
import type { Page } from "./parts.ts";

function segmentsOf(hash: string): string[] {
  try {
    return hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

/** The page at an address such as `#/channels/queues/orders`, and the section of the menu that it belongs to. */
export function pageAt(hash: string): [section: string, page: Page] {
  const [section = "", first = "", name = ""] = segmentsOf(hash);
  const channel = isPattern(first) && name ? { pattern: first, name } : undefined;
  switch (section) {
    case "connections":
      return [section, first ? connectionPage(first) : connectionsPage()];
    case "closed":
      return ["connections", closedPage()];
    case "channels":
      return [section, channel ? channelPage(channel) : channelsPage()];
    case "send":
      return [section, sendPage(channel)];
    case "warnings":
      return [section, warningsPage()];
    case "compatibility":
      return [section, compatibilityPage()];
    case "audit":
      return [section, auditPage()];
    case "settings":
      return [section, settingsPage()];
    default:
      return ["overview", overviewPage()];
  }
}
