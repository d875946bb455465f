// Updates live content in place, so that focus, selection, scrolling and a click under way survive.
import { h } from "./dom";
import type { Child } from "./dom";

function identity(node: Node): string {
  return `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;
}

function copyAttributes(current: Element, wanted: Element): void {
  // Whether a <details> is open is the user's choice.
  for (const name of current.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

function morphChildren(parent: Node, model: Node): void {
  const spare = [...parent.childNodes];
  const children = [...model.childNodes].map((wanted) => {
    const index = spare.findIndex((node) => identity(node) === identity(wanted));
    const [current] = index < 0 ? [] : spare.splice(index, 1);
    if (!current) return wanted;
    if (current instanceof Element && wanted instanceof Element) {
      copyAttributes(current, wanted);
      morphChildren(current, wanted);
    } else if (current.nodeValue !== wanted.nodeValue) {
      current.nodeValue = wanted.nodeValue;
    }
    return current;
  });
  for (const node of spare) node.remove();
  children.forEach((child, index) => {
    const occupant = parent.childNodes[index] ?? null;
    if (occupant !== child) parent.insertBefore(child, occupant);
  });
}

/**
 * Makes the children look like the given ones. An element is kept, with its listeners, if a new one
 * has its tag and its `data-key`, so give a key to rows and to whatever has a listener.
 */
export function morph(parent: HTMLElement, ...children: Child[]): void {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  morphChildren(parent, h("div", children));
  // The Tab key goes on from here if, say, Cancel has gone because its job has ended.
  if (focused && !focused.isConnected) {
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
  }
}
