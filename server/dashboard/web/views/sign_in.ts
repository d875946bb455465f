// Asks for a token, where the server needs one.
import { ApiError, call, messageOf } from "../api/http";
import { setToken } from "../api/token";
import { h, replace } from "../core/dom";
import type { Child } from "../core/dom";
import type { Page } from "../core/router";
import { sentence } from "../model/format";
import { field } from "../parts/controls";
import { notice } from "../parts/states";

/** Why the token will not do, or nothing. */
async function faultOf(token: string): Promise<string> {
  if (!token) return "Paste your token first.";
  if (!/^[!-~]+$/.test(token))
    return "A token is one word of ASCII characters. Check what was pasted.";
  try {
    await call("/jobs", { token, query: { page_size: 1 } });
    return "";
  } catch (error) {
    const refused = error instanceof ApiError && error.code === 401;
    return refused ? "The server does not know this token." : sentence(messageOf(error));
  }
}

export function signInView(page: Page, reason: string, signedIn: () => void): Child {
  page.setTitle("Sign in");
  const input = h("input", {
    id: "token",
    type: "password",
    autocomplete: "current-password",
    "data-start": true,
  });
  const lasting = h("input", { type: "checkbox" });
  const message = h("div", { role: "alert" }, reason && notice("warning", reason));
  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    const fault = await faultOf(token);
    if (fault) return replace(message, notice("error", fault));
    setToken(token, lasting.checked);
    signedIn();
  }
  return h(
    "form.card.sign-in",
    { onsubmit: (event) => void submit(event) },
    h("h1", "Sign in"),
    h(
      "p",
      "This server needs a token. Its operator makes one with ",
      h("code", "tctune token create"),
      ".",
    ),
    field("Token", input),
    h("label.check", lasting, "Stay signed in on this browser"),
    message,
    h("button.button.primary", { type: "submit" }, "Sign in"),
  );
}
