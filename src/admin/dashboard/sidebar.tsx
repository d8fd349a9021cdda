import { credentials } from "./api/client.ts";
import { Button } from "./parts/controls.tsx";
import { abridged, compact } from "./parts/format.ts";
import { Badge } from "./parts/text.tsx";
import { mayOpen } from "./routes.tsx";
import { type Overview, server } from "./state/server.ts";
import { useSignal } from "./state/signal.ts";
import { chooseTheme, theme } from "./state/theme.ts";

const SECTIONS = [
  ["Overview", "M3 12h4l3-8 4 16 3-8h4"],
  ["Connections", "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3"],
  ["Channels", "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5"],
  ["Search", "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5L21 21"],
  ["Routing", "M3 12h6c4 0 3-7 7-7h5M9 12h12M9 12c4 0 3 7 7 7h5"],
  ["Send", "M21 3L3 10l7 4 4 7zM21 3L10 14"],
  ["Tail", "M4 6l6 6-6 6M13 18h7"],
  ["Warnings", "M12 3.5L2.5 20h19zM12 10v4M12 17v.01"],
  ["Compatibility", "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4"],
  ["Audit", "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3"],
  ["Settings", "M4 6h16M4 12h16M4 18h16M9 3.5v5M16 9.5v5M8 15.5v5"],
] as const;

function signOut(): void {
  credentials.forget();
  location.reload();
}

function State() {
  const { overview, problem } = useSignal(server);
  if (problem) return <Badge tone="bad">No answer</Badge>;
  if (!overview) return null;
  if (overview.draining) return <Badge tone="warn">Draining</Badge>;
  if (overview.group?.role === "standby") return <Badge>Standby</Badge>;
  return overview.available ? <Badge tone="good">Ready</Badge> : <Badge tone="bad">Back end away</Badge>;
}

function SignedIn({ name, role, vhosts }: Overview["operator"]) {
  const roles = [role, ...vhosts.map((each) => `${each.role} in ${each.name}`)].filter(Boolean).join(", ");
  return name === null ? null : (
    <p class="signed-in">
      <strong>{abridged(name, 60)}</strong>
      <small title={roles}>{abridged(roles)}</small>
    </p>
  );
}

export function Sidebar({ current }: { current: string }) {
  const { overview } = useSignal(server);
  const otherTheme = useSignal(theme) === "dark" ? "light" : "dark";
  const warnings = overview?.recent_warnings ?? 0;
  return (
    <aside>
      <div class="brand">
        <img src="icon.svg" alt="" />
        Stompgate
      </div>
      <nav aria-label="Pages">
        {SECTIONS.filter(([label]) => mayOpen(label.toLowerCase())).map(([label, outline]) => {
          const section = label.toLowerCase();
          return (
            <a key={section} href={`#/${section}`} aria-current={section === current ? "page" : undefined}>
              <svg viewBox="0 0 24 24" aria-hidden="true">
                <path d={outline} />
              </svg>
              {label}
              {section === "warnings" && warnings > 0 && <Badge tone="warn">{compact(warnings)}</Badge>}
            </a>
          );
        })}
      </nav>
      <footer>
        {overview && <SignedIn {...overview.operator} />}
        <div class="inline">
          <State />
          <small>{overview?.version}</small>
        </div>
        <Button repeats onClick={() => chooseTheme(otherTheme)}>
          Use {otherTheme} theme
        </Button>
        {credentials.get() && <Button onClick={signOut}>Sign out</Button>}
      </footer>
    </aside>
  );
}
