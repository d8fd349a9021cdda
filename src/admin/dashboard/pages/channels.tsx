import { readDestination } from "../../../profiles/names/prefixes.ts";
import type { Data } from "../api/client.ts";
import { CHANNEL_COLUMNS } from "../channels/facts.tsx";
import { channelPath, PATTERN_LABELS } from "../channels/names.ts";
import { Empty, Heading } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";

export function ChannelsPage() {
  const listing = useListing<Data<"Channels">>({
    path: "channels",
    search: "Search by name or destination",
    choices: {
      pattern: { label: "Pattern", of: { "": "All patterns", ...PATTERN_LABELS } },
      order: { label: "Order", of: { depth: "Deepest first", name: "By name" } },
    },
    adjust(query) {
      const { pattern, rest } = readDestination(String(query.search ?? "").toLowerCase());
      return { ...query, search: rest || undefined, pattern: pattern ?? query.pattern };
    },
  });
  return (
    <>
      <Heading title="Channels" about="What is waiting, what is moving, and what is stuck." />
      <List
        of={listing}
        columns={CHANNEL_COLUMNS}
        rowsOf={(data) => data.channels}
        keyOf={channelPath}
        whenEmpty={
          <Empty title="No channels yet">A channel appears when a client first sends or subscribes to it.</Empty>
        }
      />
    </>
  );
}
