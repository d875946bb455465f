// The page's URL, which holds all that a view shows, and its entry in the history.

export type Parameters = Record<string, string | number | boolean | undefined>;

interface Entry {
  scroll?: number;
  draft?: unknown;
}

/** Empty, false and undefined values remove a parameter. */
export function address(path: string, parameters: Parameters, base = ""): string {
  const query = new URLSearchParams(base);
  for (const [name, value] of Object.entries(parameters)) {
    if (value === undefined || value === "" || value === false) query.delete(name);
    else query.set(name, String(value));
  }
  const text = query.toString().replaceAll("%3A", ":");
  return text ? `${path}?${text}` : path;
}

/** The present view, with some parameters changed. */
export function here(changes: Parameters): string {
  return address(location.pathname, changes, location.search);
}

export function parameter(name: string): string {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** The parameter if it is one of the choices, and otherwise the first choice. */
export function choiceParameter<Choice extends string>(
  name: string,
  choices: readonly [Choice, ...Choice[]],
): Choice {
  return choices.find((choice) => choice === parameter(name)) ?? choices[0];
}

export function countParameter(name: string, fallback: number): number {
  const value = Number(parameter(name));
  return Number.isInteger(value) && value > 0 ? Math.min(value, 1_000_000) : fallback;
}

export function historyEntry(): Entry {
  return (history.state as Entry | null) ?? {};
}

/** Keeps something for when the user reloads or comes back. */
export function amendHistoryEntry(changes: Entry, url?: string): void {
  history.replaceState({ ...historyEntry(), ...changes }, "", url);
}

export function navigate(url: string, { replace = false } = {}): void {
  amendHistoryEntry({ scroll: scrollY });
  // A link to the present URL keeps its entry, and with it whatever was typed.
  if (replace || url === location.pathname + location.search) amendHistoryEntry({}, url);
  else history.pushState({}, "", url);
  window.dispatchEvent(new Event("navigation"));
}
