#include "db/schema.h"

#include <array>

namespace tctune::db {
namespace {

// A BLOB holds the tctune.v1 message named beside it, and an enum is stored as its number there.
// Times of day are milliseconds since 1970.
constexpr std::string_view kFormat1 = R"sql(
CREATE TABLE problems (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  program_key TEXT NOT NULL,
  sizes TEXT NOT NULL,        -- their values in canonical order, with spaces between
  numerics INTEGER NOT NULL,  -- Numerics
  name TEXT NOT NULL,
  label TEXT NOT NULL,        -- for searches: the name and each size, as in 'matmul k=8 m=4 '
  flops INTEGER NOT NULL,
  min_bytes INTEGER NOT NULL,
  arithmetic INTEGER NOT NULL,  -- db::Arithmetic
  family TEXT NOT NULL,       -- these four: lang::Structure
  statements TEXT NOT NULL,
  widths TEXT NOT NULL,
  extents TEXT NOT NULL,
  canonical_source TEXT NOT NULL,
  first_sent BLOB NOT NULL    -- Problem
) STRICT;
CREATE INDEX problems_by_program ON problems (program_key);
CREATE INDEX problems_by_name ON problems (name);
CREATE INDEX problems_by_family ON problems (family);

CREATE TABLE rankings (
  id INTEGER PRIMARY KEY,
  problem INTEGER NOT NULL REFERENCES problems,
  target TEXT NOT NULL,
  kind INTEGER NOT NULL,      -- TimingKind
  gpu TEXT NOT NULL,
  multiprocessors INTEGER NOT NULL,
  driver TEXT NOT NULL,
  method TEXT NOT NULL,
  generator INTEGER NOT NULL, -- these two as of the timing; a trial has those of its binary
  nvrtc TEXT NOT NULL,
  figures BLOB NOT NULL,      -- Target
  roofline_us REAL NOT NULL,  -- from those and the problem, so that SQL can sort by it
  keep INTEGER NOT NULL,
  default_source_hash TEXT NOT NULL,
  last_job INTEGER NOT NULL DEFAULT 0,
  last_used INTEGER NOT NULL DEFAULT 0,  -- when a job last began in it or changed its standings
  trial_count INTEGER NOT NULL DEFAULT 0,  -- triggers keep these four, so a list reads no trial
  result_count INTEGER NOT NULL DEFAULT 0,
  best_us REAL,
  default_us REAL,
  UNIQUE (problem, target, kind, gpu, multiprocessors, driver, method, generator, nvrtc)
) STRICT;
CREATE INDEX rankings_by_target ON rankings (target);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  uid TEXT NOT NULL UNIQUE,   -- random, and the same in every database
  ranking INTEGER NOT NULL REFERENCES rankings,
  state INTEGER NOT NULL,     -- JobState; abandoned is queued or running with a lapsed lease
  owner TEXT NOT NULL,
  lease_until INTEGER NOT NULL,
  renewed INTEGER NOT NULL,
  elapsed INTEGER NOT NULL DEFAULT 0,  -- milliseconds of running, up to `renewed`
  inherited_trial INTEGER NOT NULL DEFAULT 0,
  activity TEXT NOT NULL DEFAULT '',
  progress REAL NOT NULL DEFAULT 0,
  results_retimed INTEGER NOT NULL DEFAULT 0,
  error TEXT NOT NULL DEFAULT '',
  created INTEGER NOT NULL,
  ended INTEGER NOT NULL DEFAULT 0,
  work_key TEXT NOT NULL DEFAULT '',   -- the same for requests that may join
  crashes INTEGER NOT NULL DEFAULT 0,  -- owners that died running it, since its last trial
  description BLOB NOT NULL   -- Job, with the fields that never change
) STRICT;
CREATE INDEX jobs_unfinished ON jobs (owner) WHERE ended = 0;
CREATE INDEX jobs_by_ranking ON jobs (ranking);
CREATE INDEX jobs_by_work ON jobs (work_key) WHERE ended = 0;
CREATE INDEX jobs_by_state ON jobs (state);

CREATE TABLE job_requests (
  id INTEGER PRIMARY KEY,
  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
  user TEXT NOT NULL,
  request_id TEXT NOT NULL,
  digest TEXT NOT NULL,       -- of the request as it was sent
  holder TEXT NOT NULL,       -- the private process that it ends with; empty for a server's
  withdrawn INTEGER NOT NULL DEFAULT 0,
  ending INTEGER NOT NULL DEFAULT 0,  -- the job's final JobState, so one index serves both filters
  description BLOB NOT NULL,  -- Job, under this caller's names; empty for the one that started it
  UNIQUE (user, request_id)
) STRICT;
CREATE INDEX job_requests_by_job ON job_requests (job, user);
CREATE INDEX job_requests_by_user ON job_requests (user, job);
CREATE INDEX job_requests_by_ending ON job_requests (user, ending, job);

CREATE TABLE trials (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  ranking INTEGER NOT NULL REFERENCES rankings,
  job INTEGER NOT NULL REFERENCES jobs,
  generator INTEGER NOT NULL,
  nvrtc TEXT NOT NULL,
  source_hash TEXT NOT NULL,
  outcome INTEGER NOT NULL,   -- Outcome
  time_us REAL,               -- NULL unless the outcome is ok
  ranked INTEGER NOT NULL,    -- ok, and the first trial of its binary in the ranking
  standing INTEGER NOT NULL DEFAULT 3,  -- db::Standing
  retimed INTEGER NOT NULL DEFAULT 0,   -- a stale result, timed again
  created INTEGER NOT NULL,
  record BLOB NOT NULL        -- Trial
) STRICT;
CREATE INDEX trials_ranked ON trials (ranking, standing, time_us) WHERE ranked;
CREATE INDEX trials_by_ranking ON trials (ranking);
CREATE INDEX trials_by_source ON trials (ranking, source_hash);
CREATE INDEX trials_by_job ON trials (job);
CREATE INDEX trials_by_outcome ON trials (job, retimed, outcome, standing, time_us);

-- So that reading a job counts no rows. Pruning trials leaves these as they are.
CREATE TABLE job_outcomes (
  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
  outcome INTEGER NOT NULL,   -- Outcome
  trials INTEGER NOT NULL,
  PRIMARY KEY (job, outcome)
) STRICT, WITHOUT ROWID;

CREATE TABLE bundles (
  trial INTEGER PRIMARY KEY REFERENCES trials,
  ranking INTEGER NOT NULL REFERENCES rankings,
  digest TEXT NOT NULL,       -- of the binaries and the launch plan
  trusted INTEGER NOT NULL,   -- false for what an import brought, which is never run
  manifest BLOB NOT NULL,     -- Manifest, under canonical names
  source TEXT NOT NULL,
  ptx TEXT NOT NULL,
  cubin BLOB NOT NULL
) STRICT;
CREATE INDEX bundles_by_ranking ON bundles (ranking);

CREATE TABLE locks (
  id INTEGER PRIMARY KEY,
  problem INTEGER NOT NULL REFERENCES problems,
  source_hash TEXT NOT NULL,
  digest TEXT NOT NULL,       -- these six as in bundles
  trusted INTEGER NOT NULL,
  manifest BLOB NOT NULL,
  source TEXT NOT NULL,
  ptx TEXT NOT NULL,
  cubin BLOB NOT NULL,
  UNIQUE (problem, source_hash, digest)
) STRICT;

CREATE TABLE seeds (
  id INTEGER PRIMARY KEY,
  problem INTEGER NOT NULL REFERENCES problems,
  untimed BLOB NOT NULL,      -- Seed, without its time
  seed BLOB NOT NULL,         -- Seed
  UNIQUE (problem, untimed)
) STRICT;

CREATE TABLE compilations (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  digest TEXT NOT NULL,       -- of `bundle`
  bundle BLOB NOT NULL        -- Bundle
) STRICT;
-- Apart from the large rows, so that noting a use rewrites none of them.
CREATE TABLE compilation_uses (
  turn INTEGER PRIMARY KEY,   -- the latest use has the largest
  compilation INTEGER NOT NULL UNIQUE REFERENCES compilations ON DELETE CASCADE,
  bytes INTEGER NOT NULL,
  used INTEGER NOT NULL
) STRICT;

-- Any change to a problem's rankings, trials, bundles or locks draws a new number here, so what was
-- read with the same number still holds. A counter could repeat after a restore.
CREATE TABLE revisions (
  problem INTEGER PRIMARY KEY REFERENCES problems ON DELETE CASCADE,
  revision INTEGER NOT NULL
) STRICT;

CREATE TRIGGER problem_added AFTER INSERT ON problems BEGIN
  INSERT INTO revisions VALUES (new.id, random());
END;
CREATE TRIGGER ranking_changed AFTER UPDATE ON rankings BEGIN
  UPDATE revisions SET revision = random() WHERE problem = new.problem;
END;
CREATE TRIGGER ranking_summarised AFTER UPDATE OF result_count, default_source_hash ON rankings
BEGIN
  UPDATE rankings SET
    best_us = (SELECT time_us FROM trials WHERE ranking = new.id AND ranked
      ORDER BY standing, time_us, id LIMIT 1),
    default_us = (SELECT time_us FROM trials INDEXED BY trials_by_source
      WHERE ranking = new.id AND source_hash = new.default_source_hash AND ranked
      ORDER BY id DESC LIMIT 1)
  WHERE id = new.id;
END;
CREATE TRIGGER trial_added AFTER INSERT ON trials BEGIN
  UPDATE rankings SET trial_count = trial_count + 1, result_count = result_count + new.ranked
  WHERE id = new.ranking;
END;
CREATE TRIGGER trial_changed AFTER UPDATE ON trials BEGIN
  UPDATE rankings SET result_count = result_count + new.ranked - old.ranked WHERE id = new.ranking;
END;
CREATE TRIGGER trial_removed AFTER DELETE ON trials BEGIN
  UPDATE rankings SET trial_count = trial_count - 1, result_count = result_count - old.ranked
  WHERE id = old.ranking;
END;
CREATE TRIGGER trial_counted AFTER INSERT ON trials WHEN NOT new.retimed BEGIN
  INSERT INTO job_outcomes VALUES (new.job, new.outcome, 1)
  ON CONFLICT DO UPDATE SET trials = trials + 1;
END;
CREATE TRIGGER trial_recounted AFTER UPDATE OF outcome ON trials
WHEN NOT new.retimed AND new.outcome != old.outcome BEGIN
  UPDATE job_outcomes SET trials = trials - 1 WHERE job = old.job AND outcome = old.outcome;
  INSERT INTO job_outcomes VALUES (new.job, new.outcome, 1)
  ON CONFLICT DO UPDATE SET trials = trials + 1;
END;
CREATE TRIGGER lock_added AFTER INSERT ON locks BEGIN
  UPDATE revisions SET revision = random() WHERE problem = new.problem;
END;
CREATE TRIGGER bundle_added AFTER INSERT ON bundles BEGIN
  UPDATE revisions SET revision = random()
  WHERE problem = (SELECT problem FROM rankings WHERE id = new.ranking);
END;
CREATE TRIGGER bundle_removed AFTER DELETE ON bundles BEGIN
  UPDATE revisions SET revision = random()
  WHERE problem = (SELECT problem FROM rankings WHERE id = old.ranking);
END;
)sql";

constexpr std::array kMigrations = {kFormat1};

}  // namespace

Migrations migrations() { return kMigrations; }

}  // namespace tctune::db
