// The browser's storage, which its settings may forbid. The dashboard then merely forgets.

export type Store = "localStorage" | "sessionStorage";

export function recall(store: Store, name: string): string {
  try {
    return window[store].getItem(`tctune.${name}`) ?? "";
  } catch {
    return "";
  }
}

/** An empty value removes the entry. */
export function keep(store: Store, name: string, value: string): void {
  try {
    if (value) window[store].setItem(`tctune.${name}`, value);
    else window[store].removeItem(`tctune.${name}`);
  } catch {
    // It lasts until the page is left.
  }
}
