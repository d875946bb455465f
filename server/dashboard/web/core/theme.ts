// Light or dark: the user's choice, or else the system's.
import { keep, recall } from "./storage";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let choice = recall("localStorage", "theme");

export function isDark(): boolean {
  return choice ? choice === "dark" : systemIsDark.matches;
}

function apply(): void {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.dispatchEvent(new Event("themechange"));
}

export function startTheme(): void {
  systemIsDark.addEventListener("change", apply);
  apply();
}

/** Switching to the system's own theme goes back to following the system. */
export function switchTheme(): void {
  const dark = !isDark();
  choice = dark === systemIsDark.matches ? "" : dark ? "dark" : "light";
  keep("localStorage", "theme", choice);
  apply();
}

export function themeColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
