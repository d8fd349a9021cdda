import { perform } from "../actions.ts";
import { type Data, download, get } from "../api.ts";
import { type Child, h, update } from "../dom.ts";
import { badge, button, heading, muted, type Page } from "../parts.ts";
import { server } from "../state.ts";
import { type Column, table } from "../table.ts";

type Setting = Data<"Setting">;

function shownValue({ value, is_default }: Setting): Child {
  const text = Array.isArray(value) ? value.join(", ") : String(value ?? "");
  return h(
    "span",
    { class: "inline" },
    text ? h("code", {}, text) : muted("unset"),
    !is_default && badge("set", "good"),
  );
}

const COLUMNS: Column<Setting>[] = [
  { title: "Setting", cell: (row) => h("div", {}, h("code", {}, row.variable), h("small", {}, `--${row.flag}`)) },
  { title: "Value", kind: "prose", cell: shownValue },
  { title: "Meaning", kind: "prose", cell: (row) => muted(row.about) },
];

async function backUp(): Promise<string> {
  await download("backup", "stompgate.db");
  return "Downloaded stompgate.db. To restore, put it in an empty data folder.";
}

export function settingsPage(): Page {
  const top = h("div");
  const list = h("section", { class: "card" });
  const showHeading = (): void => {
    const backup = server.overview?.backend === "embedded" && button("Download a backup", () => perform(backUp));
    update(top, heading("Settings", "What this server runs with. Secrets are hidden.", backup));
  };
  showHeading();
  return {
    title: "Settings",
    content: [top, list],
    async refresh() {
      showHeading();
      const { settings } = await get<Data<"Settings">>("settings");
      update(
        list,
        table(COLUMNS, settings, (row) => row.variable),
      );
    },
  };
}
