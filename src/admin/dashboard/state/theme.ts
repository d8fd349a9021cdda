import { Signal } from "./signal.ts";

const THEME_KEY = "stompgate-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export const theme = new Signal("");

/** The system's theme holds until someone chooses. */
function applyTheme(): void {
  theme.set(localStorage.getItem(THEME_KEY) ?? (prefersDark.matches ? "dark" : "light"));
  document.documentElement.dataset.theme = theme.value;
}

export function chooseTheme(chosen: string): void {
  localStorage.setItem(THEME_KEY, chosen);
  applyTheme();
}

prefersDark.addEventListener("change", applyTheme);
applyTheme();
