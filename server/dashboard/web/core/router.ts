// Shows the view that the URL names.
import { errorState, loadingState } from "../parts/states";
import { amendHistoryEntry, historyEntry, navigate } from "./address";
import { replace } from "./dom";
import type { Child } from "./dom";

export interface Page {
  /** The groups of the route's pattern. */
  parts: string[];
  /** Aborts when the user leaves the view. */
  signal: AbortSignal;
  setTitle(title: string): void;
  /** Hears of changes to the URL that keep its path. A view with no listener is built again. */
  onQuery(listener: () => void): void;
}

export type View = (page: Page) => Promise<Child>;
export type Route = [RegExp, View];

function followLink(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const modified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || event.defaultPrevented || modified || link.target || link.download) return;
  if (!link.getAttribute("href")?.startsWith("/")) return;
  event.preventDefault();
  navigate(link.pathname + link.search);
}

/** Starts following the URL. The result builds the present view afresh. */
export function startRouter(
  main: HTMLElement,
  choose: (path: string) => [View, string[]],
): () => void {
  let lifetime = new AbortController();
  let listeners: (() => void)[] = [];
  let shownPath = "";

  async function show(): Promise<void> {
    const isFirst = shownPath === "";
    lifetime.abort();
    lifetime = new AbortController();
    listeners = [];
    shownPath = location.pathname;
    const { signal } = lifetime;
    const { scroll = 0 } = historyEntry();
    const [view, parts] = choose(shownPath);
    const page: Page = {
      parts,
      signal,
      setTitle: (title) => {
        if (!signal.aborted) document.title = `${title} · tctune`;
      },
      onQuery: (listener) => {
        if (!signal.aborted) listeners.push(listener);
      },
    };
    page.setTitle("Loading");
    main.setAttribute("aria-busy", "true");
    replace(main, loadingState());
    const content = await view(page).catch((error: unknown) => {
      page.setTitle("Error");
      return errorState(error, () => void show(), "h1");
    });
    if (signal.aborted) return;
    replace(main, content);
    main.removeAttribute("aria-busy");
    scrollTo(0, scroll);
    const start = main.querySelector<HTMLElement>("[data-start]") ?? (isFirst ? null : main);
    start?.focus({ preventScroll: true });
  }

  function follow(): void {
    if (location.pathname !== shownPath || listeners.length === 0) void show();
    else for (const listener of listeners) listener();
  }

  history.scrollRestoration = "manual";
  window.addEventListener("beforeunload", () => amendHistoryEntry({ scroll: scrollY }));
  window.addEventListener("popstate", () => window.dispatchEvent(new Event("navigation")));
  window.addEventListener("navigation", follow);
  document.addEventListener("click", followLink);
  void show();
  return () => void show();
}
