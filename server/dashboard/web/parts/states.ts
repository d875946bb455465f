// What a view shows when it has nothing else to: loading, empty and failed.
import { ApiError, isPassing, messageOf } from "../api/http";
import type { Trouble } from "../api/live";
import { h, replace } from "../core/dom";
import type { Child } from "../core/dom";
import { sentence } from "../model/format";

export function loadingState(text = "Loading…"): HTMLElement {
  return h("div.state.loading", { role: "status" }, h("span.spinner"), text);
}

export function emptyState(title: string, explanation: Child, action?: Child): HTMLElement {
  return h("div.state.empty", h("h2", title), h("p", explanation), action);
}

const titles = new Map([
  [0, "The server cannot be reached"],
  [400, "This address is not valid"],
  [403, "Not allowed"],
  [404, "Not found"],
  [429, "Too many requests"],
]);

export function errorState(
  error: unknown,
  retry: () => void,
  heading: "h1" | "h2" = "h2",
): HTMLElement {
  const title = (error instanceof ApiError && titles.get(error.code)) || "Something went wrong";
  const action = isPassing(error)
    ? h("button.button", { type: "button", onclick: retry }, "Try again")
    : h("a.button", { href: "/" }, "Go to the library");
  return h(
    "div.state.failed",
    { role: "alert" },
    h(heading, title),
    h("p", sentence(messageOf(error))),
    action,
  );
}

export function notice(
  tone: "estimate" | "warning" | "error" | "plain",
  ...content: Child[]
): HTMLElement {
  return h("div.notice", { class: `tone-${tone}`, "data-key": `notice-${tone}` }, content);
}

/** A place that says when live updates have stopped, and the function that tells it. */
export function connectionNotice(): [HTMLElement, Trouble] {
  const element = h("div", { role: "status" });
  let shown = "";
  const report: Trouble = (error) => {
    let text = "";
    if (error !== undefined) {
      text = isPassing(error)
        ? "The connection to the server is lost, so this may be out of date. Reconnecting…"
        : `Updates have stopped. ${sentence(messageOf(error))}`;
    }
    if (text !== shown) replace(element, text && notice("warning", text));
    shown = text;
  };
  return [element, report];
}
