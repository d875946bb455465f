// What the launches of a kernel say about its speed.
import type { Counters, LaunchProfile } from "../api/types";
import { bytes, counted, percent } from "./format";

type Profiles = readonly LaunchProfile[];

export const sectorBytes = 32;

function sum(profiles: Profiles, read: (profile: LaunchProfile) => number): number {
  return profiles.reduce((total, profile) => total + read(profile), 0);
}

export function totalTime(profiles: Profiles): number {
  return sum(profiles, (profile) => profile.time_us);
}

/** The position of the launch that takes longest, which stands for the kernel in a table. */
export function slowestIndex(profiles: Profiles): number {
  const times = profiles.map((profile) => profile.time_us);
  return Math.max(0, times.indexOf(Math.max(...times)));
}

export function slowest(profiles: Profiles): LaunchProfile | undefined {
  return profiles[slowestIndex(profiles)];
}

/** Without the launch's own share of the roofline, which would be taken for the program's. */
export function limitOf(profile: LaunchProfile): string {
  return profile.limit.replace(/; at \d+% of the roofline$/, "");
}

export function requestedBytes(counters: Counters): number {
  return (
    sectorBytes *
    Object.values(counters.tensor_sectors).reduce((total, each) => total + Number(each), 0)
  );
}

/** The clearest ways in which one kernel asks less of the GPU than another, as phrases. */
export function advantages(winner: Profiles, other: Profiles): string[] {
  const [ours, theirs] = [slowest(winner), slowest(other)];
  if (!ours || !theirs) return [];
  const found: [size: number, phrase: string][] = [];
  const saving = (
    read: (counters: Counters) => number,
    phrase: (share: string) => string,
  ): void => {
    const [mine, yours] = [winner, other].map((each) =>
      sum(each, ({ counters }) => (counters ? read(counters) : 0)),
    );
    const share = yours && ours.counters ? 1 - (mine ?? 0) / yours : 0;
    if (share >= 0.05) found.push([share, phrase(percent(share))]);
  };
  saving(requestedBytes, (share) => `requests ${share} less global memory`);
  saving(
    (counters) => Number(counters.warp_instructions),
    (share) => `runs ${share} fewer instructions`,
  );
  saving(
    (counters) => Number(counters.shared_wavefronts),
    (share) => `makes ${share} fewer passes through shared memory`,
  );
  if (winner.length < other.length) {
    found.push([
      1,
      `needs ${counted(winner.length, "launch", "launches")} instead of ${other.length}`,
    ]);
  }
  if (theirs.spill_bytes > 0 && sum(winner, (profile) => profile.spill_bytes) === 0) {
    found.push([1, `avoids ${bytes(theirs.spill_bytes)} of register spills a thread`]);
  }
  // The slowest launches of two kernels may belong to different stages.
  const isSameLaunch = slowestIndex(winner) === slowestIndex(other);
  if (isSameLaunch && ours.occupancy >= 1.2 * theirs.occupancy && ours.occupancy > 0) {
    const phrase = `reaches ${percent(ours.occupancy)} occupancy instead of ${percent(theirs.occupancy)}`;
    found.push([(1 - theirs.occupancy / ours.occupancy) / 2, phrase]);
  }
  return found
    .sort((a, b) => b[0] - a[0])
    .slice(0, 2)
    .map(([, phrase]) => phrase);
}
