// The user's token. It travels in a header and never in a cookie, so no other site can use it.
import { keep, recall } from "../core/storage";

let token = recall("sessionStorage", "token") || recall("localStorage", "token");

export function currentToken(): string {
  return token;
}

/** An empty token signs out. One that is not `lasting` is forgotten with the tab. */
export function setToken(value: string, lasting = false): void {
  token = value;
  keep("sessionStorage", "token", lasting ? "" : value);
  keep("localStorage", "token", lasting ? value : "");
}
