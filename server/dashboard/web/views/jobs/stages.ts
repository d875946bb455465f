// The progress of a program that is tuned stage by stage.
import type { Job, JobStage } from "../../api/types";
import { h, joined } from "../../core/dom";
import type { Child } from "../../core/dom";
import { count, none, ranges } from "../../model/format";
import { placeOf } from "../../model/job";
import { kindOf } from "../../model/kind";
import { problemLink } from "../../model/links";
import { aside, badge, gainFigure, shareFigure, timeFigure } from "../../parts/figures";
import { card } from "../../parts/layout";
import { stageNames } from "../../parts/options";
import { table } from "../../parts/table";

export function stagesCard(job: Job): Child {
  if (job.stages.length === 0) return false;
  const place = placeOf(job);
  const { kind } = place;
  const name = (stage: JobStage): Child => {
    const text = stage.tensors.join(", ");
    // Any other stage's problem may not be stored.
    const isStored = stage.key !== "" && (stage.trials_run > 0 || stage.reused);
    const where = [
      stage.positions.length > 0 && stageNames(stage.positions.map((position) => position + 1)),
      stage.lines.length > 0 &&
        `${stage.lines.length === 1 ? "line" : "lines"} ${ranges(stage.lines)}`,
    ];
    return [
      joined(
        [
          isStored
            ? h("a", { href: problemLink(stage.key, place) }, h("strong", text))
            : h("span.name", text),
          stage.reused && badge("accent", "reused", "Another job found its mapping"),
          stage.positions.length === 0 &&
            badge("plain", "not in the best", "It belongs to another level of fusion"),
        ],
        " ",
      ),
      aside(joined(where, " · ")),
    ];
  };
  const stages = table<JobStage>(
    "Stages",
    [
      { label: "Computes", style: "lead", cell: name },
      {
        label: "Occurs",
        style: "number",
        cell: ({ positions }) => (positions.length > 0 ? `${positions.length}×` : none),
      },
      { label: "Trials", style: "number", cell: (stage) => count(stage.trials_run) },
      {
        label: kindOf("default", kind),
        style: "number",
        cell: (stage) => timeFigure(stage.default_us, kind),
      },
      {
        label: kindOf("best", kind),
        style: "number",
        cell: (stage) => timeFigure(stage.best_us, kind),
      },
      {
        label: "Gain",
        style: "number",
        cell: (stage) => gainFigure(stage.best_us > 0 ? stage.default_us / stage.best_us : 0, kind),
      },
      {
        label: "Share of the time",
        style: "number",
        cell: (stage) => shareFigure(stage.share, kind),
      },
    ],
    job.stages,
    { attributes: (stage) => ({ "data-key": `${stage.key} ${stage.tensors.join()}` }) },
  );
  return card(
    "Stages",
    stages,
    h(
      "div.card-foot",
      "Equal stages are tuned once. Times are for one occurrence, and the share is for all of them.",
    ),
  );
}
