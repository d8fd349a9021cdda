import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { SignInPage } from "./pages/sign-in.tsx";
import { Button } from "./parts/controls.tsx";
import { Dialogs } from "./parts/dialog.tsx";
import { showDirectionControls } from "./parts/directions.ts";
import { dateTime } from "./parts/format.ts";
import { focusHeading, handleKeyboard } from "./parts/keyboard.ts";
import { Banner } from "./parts/layout.tsx";
import { Notices } from "./parts/notices.tsx";
import { pageAt } from "./routes.tsx";
import { Sidebar } from "./sidebar.tsx";
import { pageAddress } from "./state/address.ts";
import { server, watchServer } from "./state/server.ts";
import { useSignal } from "./state/signal.ts";

/** This banner lies over the page, so it is in view at any scroll position and moves nothing when it appears. */
function Trouble() {
  const { overview, problem } = useSignal(server);
  const age = overview ? `What is shown is from ${dateTime(overview.now)}; still` : "Still";
  const away =
    overview?.available === false &&
    overview.group?.role !== "standby" &&
    "The back end is unavailable. Messages cannot be sent, read or counted.";
  const text = problem ? `${problem}. ${age} trying.` : away;
  return (
    <div class="trouble" role="alert">
      {text && <Banner tone="bad">{text}</Banner>}
    </div>
  );
}

function Dashboard() {
  const { overview, problem, needsSignIn } = useSignal(server);
  const { path } = useSignal(pageAddress);
  useLayoutEffect(focusHeading, [path]);
  if (needsSignIn) return <SignInPage />;
  const [section, page] = pageAt(path);
  return (
    <>
      <Button kind="skip" onClick={focusHeading}>
        Skip to the content
      </Button>
      <Sidebar current={section} />
      <main key={path} class={problem ? "stack stale" : "stack"}>
        {overview && page}
      </main>
      <div class="overlay">
        <Notices />
        <Trouble />
      </div>
      <Dialogs />
    </>
  );
}

// Every form is handled by its own script, so the browser must never submit one and leave the page.
addEventListener("submit", (event) => event.preventDefault(), { capture: true });
handleKeyboard();
showDirectionControls();
document.body.replaceChildren();
render(<Dashboard />, document.body);
void watchServer();
