// What surrounds every view: the navigation, the theme and the user.
import type { Caller } from "../api/session";
import { h, replace } from "../core/dom";
import { isDark, switchTheme } from "../core/theme";
import { toastArea } from "./controls";

export interface Shell {
  main: HTMLElement;
  showCaller(caller: Caller | undefined): void;
}

const sections: [label: string, href: string, paths: RegExp][] = [
  ["Library", "/", /^\/($|library|problems)/],
  ["Compare", "/compare", /^\/compare/],
  ["Jobs", "/jobs", /^\/jobs/],
  ["Workers", "/workers", /^\/workers/],
  ["New job", "/new", /^\/new/],
];

function navigation(): HTMLElement {
  const links = sections.map(([label, href, paths]) => ({ link: h("a", { href }, label), paths }));
  const mark = (): void => {
    for (const { link, paths } of links) {
      if (paths.test(location.pathname)) link.setAttribute("aria-current", "page");
      else link.removeAttribute("aria-current");
    }
  };
  window.addEventListener("navigation", mark);
  mark();
  return h(
    "nav.sections",
    { "aria-label": "Main" },
    links.map(({ link }) => link),
  );
}

function themeButton(): HTMLElement {
  const button = h("button.theme", { type: "button", onclick: switchTheme });
  const describe = (): void => {
    button.title = `Switch to the ${isDark() ? "light" : "dark"} theme`;
    button.setAttribute("aria-label", button.title);
  };
  document.addEventListener("themechange", describe);
  describe();
  return button;
}

export function buildShell(signOut: () => void): Shell {
  const main = h("main", { tabindex: -1 });
  const user = h("div.user");
  document.body.replaceChildren(
    h("button.button.skip", { type: "button", onclick: () => main.focus() }, "Skip to the content"),
    h(
      "header.top",
      h(
        "div.top-inner",
        h(
          "a.brand",
          { href: "/" },
          h("img", { src: "/assets/icon.svg", alt: "", width: 24, height: 24 }),
          "tctune",
        ),
        navigation(),
        h("div.top-tools", user, themeButton()),
      ),
    ),
    main,
    h(
      "footer.foot",
      h("span", "≈ marks an estimate. Any other kernel time was measured on a GPU."),
      h("a", { href: "/assets/licenses.txt", target: "_blank" }, "Licences"),
    ),
    toastArea(),
  );
  const showCaller = (caller: Caller | undefined): void =>
    replace(
      user,
      caller && [
        h("span.who", h("strong", caller.user), ` · ${caller.role}`),
        h("button.button.small", { type: "button", onclick: signOut }, "Sign out"),
      ],
    );
  return { main, showCaller };
}
