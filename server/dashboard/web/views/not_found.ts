// An address that names no view.
import { ApiError } from "../api/http";
import type { Child } from "../core/dom";

export function notFoundView(): Promise<Child> {
  return Promise.reject(new ApiError(404, "the dashboard has no page at this address"));
}
