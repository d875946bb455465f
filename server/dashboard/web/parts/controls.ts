// Fields and buttons.
import { messageOf } from "../api/http";
import { here, navigate, parameter } from "../core/address";
import { h, replace } from "../core/dom";
import type { Attributes, Child } from "../core/dom";
import type { Page } from "../core/router";
import { debounced } from "../core/timing";
import { sentence } from "../model/format";

export type Choices = readonly [value: string, label: string][];

export function field(label: string, control: HTMLElement): HTMLElement {
  return h("div.field", h("label", { for: control.id }, label), control);
}

export function inlineField(label: string, control: HTMLElement): HTMLElement {
  return h("div.inline", h("label", { for: control.id }, label), control);
}

/** A value that is none of the choices becomes one, so that the control never hides a filter. */
export function setChoices(control: HTMLSelectElement, choices: Choices, value: string): void {
  const all: Choices = choices.some(([each]) => each === value)
    ? choices
    : [...choices, [value, value]];
  const isSame =
    all.length === control.length &&
    all.every(([each], index) => control.options[index]?.value === each);
  if (!isSame)
    control.replaceChildren(...all.map(([each, label]) => h("option", { value: each }, label)));
  control.value = value;
}

export function select(attributes: Attributes, choices: Choices, value: string): HTMLSelectElement {
  const control = h("select", attributes);
  setChoices(control, choices, value);
  return control;
}

/** Sets a parameter of the URL, and clears those that are named in `resets`. */
export function parameterSelect(
  name: string,
  choices: Choices,
  value: string,
  resets = ["page"],
): HTMLSelectElement {
  const control = select({ id: `choose-${name}` }, choices, value);
  control.addEventListener("change", () => {
    navigate(
      here({ ...Object.fromEntries(resets.map((each) => [each, ""])), [name]: control.value }),
    );
  });
  return control;
}

/** Keeps the URL's `search` as it is typed. One search is one step in the history. */
export function searchBox(page: Page, placeholder: string, resets = ["page"]): HTMLInputElement {
  const input = h("input", {
    id: "search",
    type: "search",
    placeholder,
    autocomplete: "off",
    spellcheck: "false",
  });
  let sent = parameter("search");
  input.value = sent;
  const send = debounced(200, page.signal, () => {
    if (input.value.trim() === sent) return;
    const continues = sent !== "";
    sent = input.value.trim();
    navigate(here({ ...Object.fromEntries(resets.map((each) => [each, ""])), search: sent }), {
      replace: continues,
    });
  });
  input.addEventListener("input", send);
  page.onQuery(() => {
    if (parameter("search") === sent) return;
    sent = parameter("search");
    input.value = sent;
  });
  return input;
}

const announcements = h("div.toasts", { role: "status" });

export function toastArea(): HTMLElement {
  return announcements;
}

export function toast(text: string, tone: "plain" | "error" = "plain"): void {
  const message = h("div.toast", { class: `tone-${tone}` }, text);
  replace(announcements, message);
  setTimeout(() => message.remove(), tone === "error" ? 12_000 : 4000);
}

/** Runs its action once at a time, and reports a failure. It is never `disabled`, which drops the focus. */
export function actionButton(
  label: Child,
  attributes: Attributes,
  action: () => Promise<void>,
): HTMLElement {
  const button = h("button.button", { type: "button", ...attributes }, label);
  let running = false;
  button.addEventListener("click", () => {
    if (running) return;
    running = true;
    button.classList.add("working");
    void action()
      .catch((error: unknown) => toast(sentence(messageOf(error)), "error"))
      .finally(() => {
        running = false;
        button.classList.remove("working");
      });
  });
  return button;
}

async function copy(text: string): Promise<void> {
  if (window.isSecureContext) return navigator.clipboard.writeText(text);
  // Plain HTTP beyond loopback has only the older way.
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the browser does not allow copying, so select the text instead");
}

export function copyButton(what: string, text: string): HTMLElement {
  return actionButton("Copy", { class: "small", "aria-label": `Copy ${what}` }, async () => {
    await copy(text);
    toast(`Copied ${what}.`);
  });
}

export function confirmed(
  title: string,
  explanation: string,
  yes: string,
  no: string,
): Promise<boolean> {
  const button = (label: string, value: string, style: string): HTMLElement =>
    h("button.button", { type: "button", class: style, onclick: () => dialog.close(value) }, label);
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-labelledby": "dialog-title" },
    h("h2", { id: "dialog-title" }, title),
    h("p", explanation),
    h("div.actions", button(no, "", ""), button(yes, "yes", "danger")),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
