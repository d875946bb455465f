import { Chart } from "chart.js";
import { diffArrays } from "diff";
import * as highlighter from "highlight.js/lib/highlight";

document.body.append(Chart.version, typeof diffArrays, typeof highlighter);
