// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

export type Child = Node | string | null | undefined | false | readonly Child[];
type Listener = (event: Event) => void;
export type Attributes = { [name: string]: string | number | boolean | undefined | Listener };

type Tag<Selector> = Selector extends `${infer Name}.${string}` ? Name : Selector;
type ElementOf<Selector> = HTMLElementTagNameMap[Tag<Selector> & keyof HTMLElementTagNameMap];

function isChild(value: Attributes | Child): value is Child {
  return typeof value !== "object" || !value || value instanceof Node || Array.isArray(value);
}

function append(parent: ParentNode, child: Child): void {
  if (!child) return;
  if (typeof child === "string" || child instanceof Node) parent.append(child);
  else for (const each of child) append(parent, each);
}

function setAttributes(element: HTMLElement, attributes: Attributes): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name === "class") element.className = `${element.className} ${value}`.trim();
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** h("a.button", { href }, "Text") is an <a class="button">. The attributes may be left out. */
export function h<Selector extends string>(
  selector: Selector,
  first?: Attributes | Child,
  ...children: Child[]
): ElementOf<Selector> {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  if (isChild(first)) append(element, first);
  else setAttributes(element, first);
  append(element, children);
  return element as ElementOf<Selector>;
}

export function joined(children: readonly Child[], separator: string): Child[] {
  return children.filter(Boolean).map((child, index) => [index > 0 && separator, child]);
}

/** "a, b and c" */
export function listed(children: readonly Child[]): Child[] {
  return joined(
    [children.length > 1 && joined(children.slice(0, -1), ", "), children.slice(-1)],
    " and ",
  );
}

/** Replaces the children. The focus passes to the new element that has the same id. */
export function replace(parent: HTMLElement, ...children: Child[]): void {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const fragment = document.createDocumentFragment();
  append(fragment, children);
  parent.replaceChildren(fragment);
  if (!focused || focused === parent) return;
  const heir = focused.isConnected ? focused : document.getElementById(focused.id);
  if (!(heir instanceof HTMLElement)) parent.tabIndex = -1;
  (heir instanceof HTMLElement ? heir : parent).focus({ preventScroll: true });
}
