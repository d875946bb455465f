// A job's plot and its failures.
import { getTrialColumns } from "../../api/calls";
import type { Job } from "../../api/types";
import { h } from "../../core/dom";
import { morph } from "../../core/morph";
import { pause } from "../../core/timing";
import { placeOf } from "../../model/job";
import { trialsOf } from "../../model/trials";
import { failureTable } from "../../parts/failures";
import { card } from "../../parts/layout";
import { notice } from "../../parts/states";
import { historyPlot } from "../../plots/history";
import { plotCard } from "../../plots/plot";
import type { PlotCard } from "../../plots/plot";

/** They take a request of their own, so they follow the job at a slower pace. */
export function trialCards(signal: AbortSignal): {
  plot: HTMLElement;
  failures: HTMLElement;
  follow(job: Job): Promise<void>;
} {
  const [plot, failures] = [h("div"), h("div")];
  let drawn: PlotCard | undefined;
  let wanted: Job | undefined;
  let shownVersion = "";
  let loading = false;
  const version = (job: Job): string =>
    job.trials_run > 0 ? `${job.trials_run} ${job.state} ${job.best?.trial}` : "";

  async function load(job: Job): Promise<void> {
    const trials = trialsOf(await getTrialColumns("jobs", job.job, signal));
    const history = historyPlot(job.key, trials, placeOf(job).kind);
    if (history && job.stages.length > 0)
      history.summary += " Trials of a stage alone are left out.";
    if (history && drawn) drawn.update(history);
    else if (history) {
      drawn = plotCard(history, signal);
      plot.append(drawn.element);
    }
    morph(failures, trials.failures.length > 0 && card("Failed trials", failureTable(trials)));
    shownVersion = version(job);
  }
  async function follow(job: Job): Promise<void> {
    wanted = job;
    if (loading || signal.aborted || version(job) === shownVersion) return;
    loading = true;
    const started = performance.now();
    const rest = await load(job).then(
      () => Math.max(700, 2 * (performance.now() - started)),
      () => {
        if (!drawn)
          morph(failures, notice("warning", "The job's trials could not be loaded. Trying again…"));
        return 5000;
      },
    );
    void pause(rest, signal).then(() => {
      loading = false;
      return wanted && follow(wanted);
    });
  }
  return { plot, failures, follow };
}
