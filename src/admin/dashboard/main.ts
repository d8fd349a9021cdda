import { notices, reasonOf } from "./actions.ts";
import { ApiError, token } from "./api.ts";
import { h, update } from "./dom.ts";
import { signIn } from "./pages/sign-in.ts";
import { button, type Page } from "./parts.ts";
import { pageAt } from "./routes.ts";
import { applyTheme, showSidebar, sidebar } from "./sidebar.ts";
import { server } from "./state.ts";

const REFRESH_MS = 1000;
/** A server that is slow to answer, as with a million channels, gets this many times as long to do its own work. */
const REST_FACTOR = 3;

const problem = h("div", { role: "alert" });
const content = h("div", { class: "stack" });
const skip = button("Skip to the content", focusHeading, { kind: "skip" });
const layout = [skip, sidebar, h("main", { class: "stack" }, problem, content), notices];

let section = "";
let page: Page | undefined;
let timer: number | undefined;
let latestRefresh = 0;
let signingIn = false;

function focusHeading(): void {
  content.querySelector("h1")?.focus({ preventScroll: true });
}

function open(): Promise<void> {
  page?.dispose?.();
  document.querySelector("dialog")?.close();
  [section, page] = pageAt(location.hash);
  document.title = `${page.title} · Stompgate`;
  content.replaceChildren();
  update(content, ...page.content);
  showSidebar(section, true);
  scrollTo(0, 0);
  return refresh();
}

/** The next round starts only when this one has ended. */
async function refresh(): Promise<void> {
  clearTimeout(timer);
  if (signingIn) return;
  const round = ++latestRefresh;
  const startedAt = performance.now();
  let failure: unknown;
  try {
    await server.refresh();
    if (round === latestRefresh) await page?.refresh?.();
  } catch (error) {
    failure = error;
  }
  if (round !== latestRefresh) return;
  const status = failure instanceof ApiError ? failure.status : undefined;
  if (status === 401) return askForToken();
  const trouble = failure !== undefined && `${reasonOf(failure)}. What is shown may be out of date; still trying.`;
  update(problem, trouble && h("p", { class: "banner bad" }, trouble));
  showSidebar(section, status !== 0);
  if (!document.hidden)
    timer = setTimeout(refresh, Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - startedAt)));
}

async function askForToken(): Promise<void> {
  token.forget();
  signingIn = true;
  await signIn();
  signingIn = false;
  document.body.replaceChildren(...layout);
  await open();
}

function focusSearch(event: KeyboardEvent): void {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = content.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || typing || !search) return;
  event.preventDefault();
  search.focus();
}

addEventListener("hashchange", () => {
  void open();
  focusHeading();
});
addEventListener("acted", refresh);
addEventListener("keydown", focusSearch);
document.addEventListener("visibilitychange", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  applyTheme();
  void refresh();
});

applyTheme();
document.body.replaceChildren(...layout);
void open();
