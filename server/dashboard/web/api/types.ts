// The messages of proto/tctune/v1 as JSON, with only the fields that the views read.

export type Int64 = string;
export type Timestamp = string;
export type Sizes = Record<string, Int64>;
export type TimingKind = `TIMING_KIND_${"UNSPECIFIED" | "MEASURED" | "ESTIMATED"}`;

export interface Problem {
  source: string;
  filename: string;
  definition: string;
  constants: Record<string, string>;
  sizes: Sizes;
  numerics: string;
}

export interface Tensor {
  name: string;
  dtype: string;
  shape: number[];
}

export interface PlanTensor extends Tensor {
  role: "input" | "output" | "scratch";
  alignment: number;
}

export interface Options {
  stages?: Options[];
  [field: string]: number | number[] | string | boolean | Options[] | undefined;
}

export interface Timing {
  kind: TimingKind;
  median_us: number;
  low_us: number;
  high_us: number;
  samples: number;
  gpu: string;
  driver_version: string;
  method: string;
  cache_policy: string;
}

export interface Check {
  coverage: string;
  blocks_run: Int64;
  blocks_total: Int64;
  integer_pass: boolean;
  worst_error: number;
  warning: string;
}

export interface Launch {
  kernel: string;
  grid: number[];
  block: number[];
  requested_grid: number[];
  requested_block: number[];
  dynamic_shared_bytes: number;
  args: Record<string, string | number>[];
}

export interface Counters {
  warp_instructions: Int64;
  shared_wavefronts: Int64;
  ideal_shared_wavefronts: Int64;
  tensor_sectors: Record<string, Int64>;
}

export interface LaunchProfile {
  registers: number;
  spill_bytes: number;
  shared_bytes: number;
  occupancy: number;
  counters?: Counters;
  time_us: number;
  limit: string;
}

export interface Result {
  trial: Int64;
  job: string;
  rank: number;
  options: Options;
  launches: Launch[];
  launch_profiles: LaunchProfile[];
  timing: Timing;
  check?: Check;
  gain: number;
  gflops: number;
  gigabytes_per_second: number;
  stale: boolean;
  stale_reasons: string[];
  tied: boolean;
  interleaved: boolean;
}

export interface Trial {
  id: Int64;
  options: Options;
  profile?: { launches: LaunchProfile[] };
}

export interface Manifest {
  name: string;
  arch: string;
  key: string;
  target: string;
  artifact: string;
  problem: Problem;
  tensors: PlanTensor[];
  versions?: { tctune: string; generator: number; nvrtc: string; nvrtc_flags: string[] };
}

export interface Kernel {
  bundle: { manifest: Manifest; source: string };
  result: Result;
  warnings: string[];
}

export interface Roofline {
  arithmetic: string;
  gflops: number;
  gigabytes_per_second: number;
  time_us: number;
}

export interface Ranking {
  ranking: Int64;
  target: string;
  gpu: string;
  kind: TimingKind;
  stale_reasons: string[];
  trials: number;
  results: number;
  best_us: number;
  default_us: number;
  gain: number;
  roofline?: Roofline;
  roofline_share: number;
  use_time?: Timestamp;
}

export interface Work {
  flops: Int64;
  min_bytes: Int64;
}

export interface ProblemSummary extends Work {
  key: string;
  program_key: string;
  name: string;
  problem: Problem;
  rankings: Ranking[];
}

export interface LibraryEntry extends Work {
  key: string;
  name: string;
  sizes: Sizes;
  numerics: string;
  is_stage: boolean;
  ranking: Ranking;
}

export interface Library {
  entries: LibraryEntry[];
  total: number;
  targets: string[];
}

export interface FailureGroup {
  outcome: string;
  pattern: string;
  example: string;
  trials: Int64[];
}

export interface TrialColumns {
  kind: TimingKind;
  trials: Int64[];
  times_us: number[];
  options: { name: string; values: string[]; choices: number[] }[];
  failures: FailureGroup[];
  default_trial: Int64;
  more: boolean;
}

export interface Target {
  name: string;
  model: string;
}

export interface Device {
  kind: string;
  target?: Target;
  driver_version: string;
  notice: string;
}

export interface JobRequest {
  problem: Problem;
  target: string;
  device: string;
  options?: Options;
  trials?: number;
  seconds?: number;
  seed?: Int64;
  strategy: string;
  keep?: number;
  request_id: string;
}

export interface JobStage {
  key: string;
  tensors: string[];
  lines: number[];
  positions: number[];
  trials_run: number;
  default_us: number;
  best_us: number;
  share: number;
  reused: boolean;
}

export interface Job {
  job: string;
  name: string;
  key: string;
  state: string;
  request: JobRequest;
  device?: Device;
  best?: Result;
  progress: number;
  trials_run: number;
  results_retimed: number;
  outcomes: Record<string, number>;
  stages: JobStage[];
  activity: string;
  wait_reason: string;
  error: string;
  warnings: string[];
  elapsed_seconds: number;
  create_time?: Timestamp;
  end_time?: Timestamp;
  user: string;
  users: string[];
}

export interface Worker {
  address: string;
  host: string;
  version: string;
  state: string;
  state_time?: Timestamp;
  device?: Device;
  slots: number;
  tasks: { kind: string; job: string; elapsed_seconds: number }[];
  trials: Int64;
  compilations: Int64;
  lost_tasks: Int64;
  failed_tasks: Int64;
  last_error: string;
  last_error_time?: Timestamp;
}

export interface Fleet {
  workers: Worker[];
  uses_workers: boolean;
  problems: string[];
  waiting_tasks: number;
}

export interface Server {
  versions?: { tctune: string; nvrtc: string };
  nvrtc_error: string;
  gpu?: Device;
  gpu_error: string;
  default_target: string;
  targets: Target[];
  cores: number;
  user: string;
  role: string;
}

export interface Diagnostic {
  message: string;
  line: number;
  column: number;
}

export interface Inspection extends Work {
  key: string;
  name: string;
  inputs: Tensor[];
  outputs: Tensor[];
  peak_bytes: Int64;
  signature?: {
    inputs: { name: string; dtype: string; dimensions: string[] }[];
    outputs: string[];
  };
}

export interface Diagnosis {
  error?: Diagnostic;
  warnings: Diagnostic[];
  size_names: string[];
  inspection?: Inspection;
}

export interface Example {
  name: string;
  problem: Problem;
  small_sizes: Sizes;
}
