// Requests to the JSON API, and their failures.
import { address } from "../core/address";
import type { Parameters } from "../core/address";
import { currentToken } from "./token";

export class ApiError extends Error {
  /** The HTTP status, or 0 if no answer came. */
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

export interface Failure {
  error?: { code: number; message: string };
}

export interface Request {
  query?: Parameters;
  /** With a body, the request is a POST. */
  body?: object;
  signal?: AbortSignal;
  /** A token to try, in place of the user's. */
  token?: string;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether the same request may succeed later. */
export function isPassing(error: unknown): boolean {
  return (
    !(error instanceof ApiError) || error.code === 0 || error.code === 429 || error.code >= 500
  );
}

export async function send(path: string, request: Request = {}): Promise<Response> {
  const { query = {}, body, signal, token = currentToken() } = request;
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  const response = await fetch(address(`/api/v1${path}`, query), {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal,
  }).catch(() => {
    throw new ApiError(0, "The server does not answer. Check that tctune is still running.");
  });
  if (response.ok) return response;
  if (response.status === 401 && request.token === undefined && token === currentToken()) {
    window.dispatchEvent(new Event("tokenrefused"));
  }
  // A proxy's errors are not JSON.
  const failure = (await response.json().catch(() => ({}))) as Failure;
  const message = failure.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, message);
}

export async function call<Answer>(path: string, request?: Request): Promise<Answer> {
  return (await (await send(path, request)).json()) as Answer;
}

/** Saves an answer as a file. A plain link would not carry the token. */
export async function download(path: string, query: Parameters): Promise<void> {
  const response = await send(path, { query });
  const disposition = response.headers.get("Content-Disposition") ?? "";
  const link = document.createElement("a");
  link.download = /filename="?([^";]+)/.exec(disposition)?.[1] ?? path.split("/").pop() ?? "";
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
