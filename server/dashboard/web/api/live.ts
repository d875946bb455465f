// Keeps views up to date. Both ways rest while the tab is hidden, and outlast a server's restart.
import { childOf, pause, visible } from "../core/timing";
import { isActive } from "../model/job";
import { jobPath } from "./calls";
import { ApiError, isPassing, send } from "./http";
import type { Failure } from "./http";
import type { Job } from "./types";

/** Hears what stands in the way of updates, and `undefined` once nothing does. */
export type Trouble = (error: unknown) => void;

const retryMilliseconds = (failures: number): number => Math.min(500 * 2 ** failures, 8000);

export async function poll(
  signal: AbortSignal,
  trouble: Trouble,
  update: () => Promise<void>,
): Promise<void> {
  for (let failures = 0; ; ) {
    await pause(Math.max(1500, retryMilliseconds(failures)), signal);
    await visible(signal);
    if (signal.aborted) return;
    try {
      await update();
      failures = 0;
      trouble(undefined);
    } catch (error) {
      if (signal.aborted) return;
      failures += 1;
      trouble(error);
      if (!isPassing(error)) return;
    }
  }
}

/** Gives the last whole line of each part that arrives, since each line outdates those before. */
async function readLatestLines(response: Response, receive: (line: string) => void): Promise<void> {
  const reader = response.body?.getReader();
  const decoder = new TextDecoder();
  let rest = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    const lines = (rest + decoder.decode(part.value, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    const line = lines.filter((each) => each.trim()).pop();
    if (line) receive(line);
  }
}

/** Follows a job until it is final. An abandoned job is not: a server may take it over. */
export async function watchJob(
  id: string,
  signal: AbortSignal,
  trouble: Trouble,
  receive: (job: Job) => void,
): Promise<void> {
  let active = true;
  let failures = 0;
  while (active && !signal.aborted) {
    await visible(signal);
    // A browser opens only six connections to a server, so hidden tabs must give theirs up.
    const connection = childOf(signal);
    document.addEventListener("visibilitychange", () => connection.abort(), {
      signal: connection.signal,
    });
    try {
      const response = await send(`${jobPath(id)}/watch`, { signal: connection.signal });
      await readLatestLines(response, (line) => {
        const { job, error } = JSON.parse(line) as Failure & { job?: Job };
        if (error) throw new ApiError(error.code, error.message);
        if (!job) return;
        active = isActive(job);
        failures = 0;
        trouble(undefined);
        receive(job);
      });
    } catch (error) {
      if (connection.signal.aborted) continue;
      // The next request tells whether a token that was cut off is gone for good.
      const mayPass = isPassing(error) || (error instanceof ApiError && error.code === 401);
      failures += 1;
      trouble(error);
      if (!mayPass) return;
    } finally {
      connection.abort();
    }
    if (active) await pause(retryMilliseconds(Math.max(failures, 1)), signal);
  }
}
