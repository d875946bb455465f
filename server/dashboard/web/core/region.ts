// A part of a view that follows the URL's parameters.
import { errorState } from "../parts/states";
import { h, replace } from "./dom";
import type { Child } from "./dom";
import type { Page } from "./router";
import { childOf } from "./timing";

/**
 * Gives an element with the first content in it. At each change of the URL the old content stays,
 * dimmed, until the new is ready. The signal aborts when that content is no longer wanted.
 */
export async function region(
  page: Page,
  build: (signal: AbortSignal) => Promise<Child>,
): Promise<HTMLElement> {
  const element = h("div.region");
  let shown: AbortController | undefined;
  let latest: AbortController | undefined;

  async function update(): Promise<void> {
    if (latest !== shown) latest?.abort();
    const lifetime = childOf(page.signal);
    latest = lifetime;
    element.setAttribute("aria-busy", "true");
    const content = await build(lifetime.signal).catch((error: unknown) =>
      errorState(error, () => void update()),
    );
    if (lifetime.signal.aborted) return;
    shown?.abort();
    shown = lifetime;
    replace(element, content);
    element.removeAttribute("aria-busy");
    // A link at the foot of a long page leads to the head of the next.
    if (document.activeElement?.closest(".pager") && element.contains(document.activeElement)) {
      const table = element.querySelector(".table");
      if (table && table.getBoundingClientRect().top < 0) table.scrollIntoView();
    }
  }

  page.onQuery(() => void update());
  await update();
  return element;
}
