// Who the user is, and what their role allows. The server enforces it; this only explains it.
import { remembered } from "../core/timing";
import { call } from "./http";
import { currentToken } from "./token";
import type { Job, Server } from "./types";

export type Caller = Pick<Server, "user" | "role">;

export const tokensRequired = remembered<void, boolean>(
  async () => (await call<{ tokens_required: boolean }>("/access")).tokens_required,
);

const describeFor = remembered<string, Server>(() => call("/server"));

/** The server looks at its machine to answer this, so it is asked once for each token. */
export function describeServer(): Promise<Server> {
  return describeFor(currentToken());
}

export async function caller(): Promise<Caller> {
  return (await tokensRequired()) ? describeServer() : { user: "", role: "admin" };
}

/** Why the caller may not start a job. Empty if they may. */
export function whyNotStart({ role }: Caller): string {
  return role === "read" ? "Your role is read. Starting a job needs the role tune or admin." : "";
}

/** Why the caller may not cancel this job. Empty if they may. */
export function whyNotCancel({ user, role }: Caller, job: Job): string {
  if (role === "read") return "Your role is read. Cancelling a job needs the role tune or admin.";
  if (role === "admin" || job.users.includes(user)) return "";
  return "Only an admin, or a user who asked for this job, can cancel it.";
}
