#include "server/sharing.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <map>
#include <set>
#include <system_error>

#include "codegen/generate.h"
#include "db/export.h"
#include "db/merge.h"
#include "db/stages.h"
#include "proto/error.h"
#include "server/archive_checker.h"
#include "server/archive_file.h"
#include "server/lookup.h"

namespace tctune::server {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

// A program's key is known only once it has sizes, so it borrows those of each stored program.
void keep_program(const v1::Problem& program, std::vector<db::ListedProblem>& problems) {
  const lang::Signature signature = lang::signature_of(program);
  std::map<std::string, bool> verdicts;  // by program key
  const auto is_it = [&](const db::ListedProblem& stored) {
    if (stored.sizes.size() != signature.sizes.size()) return false;
    lang::PlainProblem sized = lang::to_plain(program);
    sized.sizes.clear();
    for (size_t i = 0; i < stored.sizes.size(); ++i)
      sized.sizes[signature.sizes[i]] = stored.sizes[i];
    try {
      return lang::analyze(sized).program_key == stored.program_key;
    } catch (const InputError&) {
      return false;
    }
  };
  std::erase_if(problems, [&](const db::ListedProblem& stored) {
    if (!verdicts.contains(stored.program_key)) verdicts[stored.program_key] = is_it(stored);
    return !verdicts[stored.program_key];
  });
  if (problems.empty()) {
    throw NotFoundError(fmt::format("nothing is stored for {} at any size", signature.name));
  }
}

// Holds an archive in a file that has no name, so that no transaction waits for the network.
class Spool {
 public:
  Spool() {
    // Unlike tmpfile(), this follows TMPDIR.
    std::string name = std::filesystem::temp_directory_path() / "tctune-archive-XXXXXX";
    const int descriptor = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) fail();
    unlink(name.c_str());
    file_.reset(fdopen(descriptor, "w+b"));
    if (file_) return;
    close(descriptor);
    throw std::bad_alloc();
  }

  void append(std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail();
  }

  void replay(const std::function<void(std::string_view)>& take) {
    if (std::fseek(file_.get(), 0, SEEK_SET) != 0) fail();
    std::string chunk(kChunkBytes, '\0');
    while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file_.get())) {
      take({chunk.data(), count});
    }
    if (std::ferror(file_.get()) != 0) fail();
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  [[noreturn]] static void fail() {
    const int cause = errno;
    const std::string message =
        "cannot hold the archive in a temporary file: " + std::generic_category().message(cause);
    if (db::is_lack_of_room(cause)) throw db::DiskFullError("the disk is full: " + message);
    throw std::runtime_error(message);
  }

  std::unique_ptr<std::FILE, Close> file_;
};

// Counts the new bundles that this server can neither trust nor make again.
class ForeignBundles {
 public:
  explicit ForeignBundles(Workshop& workshop) : nvrtc_(workshop.find_nvrtc_version()) {}

  void note(const v1::Versions& versions) {
    if (versions.generator() != codegen::kGeneratorVersion || versions.nvrtc() != nvrtc_) ++count_;
  }

  void warn(v1::ImportResponse& response) const {
    if (count_ == 0) return;
    response.add_warnings(fmt::format(
        "{} of the new bundles came from another NVRTC or generator than the one here, so only "
        "`fetch --lock` gives them out; `tune --refresh` builds their mappings again, and "
        "`import --trust` takes them as they are",
        count_));
  }

 private:
  std::optional<std::string> nvrtc_;
  int count_ = 0;
};

void merge_archive(Workshop& workshop, Spool& spool, const ArchiveChecker& checker, bool trust,
                   v1::ImportResponse& response, const std::stop_token& stop) {
  ForeignBundles foreign(workshop);
  db::Transaction transaction = workshop.database().write();
  db::Merge merge(transaction, trust);
  size_t problems_seen = 0;
  ArchiveDecoder decoder([&](const v1::ArchiveRecord& record) {
    if (stop.stop_requested()) throw CancelledError();
    if (record.has_problem()) ++problems_seen;
    const std::optional<db::Problem>& problem = checker.problems().at(problems_seen - 1);
    if (!problem) return;
    if (record.has_problem()) merge.begin_problem(*problem, record.problem());
    if (record.has_locked()) merge.add_lock(record.locked());
    if (record.has_ranking()) merge.add_ranking(record.ranking());
    if (!record.has_bundle()) return;
    const int before = merge.added().bundles();
    merge.add_bundle(record.bundle());
    if (merge.added().bundles() > before && !(trust && record.bundle().trusted())) {
      foreign.note(record.bundle().bundle().manifest().versions());
    }
  });
  try {
    spool.replay([&](std::string_view bytes) { decoder.add(bytes); });
    decoder.finish();
    transaction.commit();
  } catch (const db::DiskFullError& error) {
    throw db::DiskFullError(
        fmt::format("{}; {}", error.what(),
                    merge.has_committed()
                        ? "a part of the archive is stored, and importing it again adds the rest"
                        : "nothing was imported"));
  }
  *response.mutable_added() = merge.added();
  foreign.warn(response);
}

// Without them, a job on the program would begin each stage anew.
void add_stages(db::Transaction& transaction, std::vector<db::ListedProblem>& problems) {
  std::set<std::string> keys;
  for (const db::ListedProblem& problem : problems) {
    keys.insert(problem.key);
    keys.merge(db::stages_of_problem(transaction, problem.key));
  }
  problems = db::list_problems(transaction);
  std::erase_if(problems,
                [&](const db::ListedProblem& stored) { return !keys.contains(stored.key); });
}

v1::Inventory write_archive(Workshop& workshop, const v1::ExportRequest& request, Spool& spool,
                            const std::stop_token& stop) {
  db::Transaction transaction = database_to_read(workshop).read();
  std::vector<db::ListedProblem> problems = db::list_problems(transaction);
  if (request.has_program()) {
    keep_program(request.program(), problems);
    add_stages(transaction, problems);
  }
  if (problems.empty()) throw NotFoundError("nothing is stored in the database");

  ArchiveEncoder encoder([&](std::string_view bytes) { spool.append(bytes); });
  v1::Inventory inventory;
  for (const db::ListedProblem& problem : problems) {
    if (stop.stop_requested()) throw CancelledError();
    db::export_problem(transaction, problem.key, [&](const v1::ArchiveRecord& record) {
      count_record(record, inventory);
      encoder.add(record);
    });
  }
  encoder.finish();
  return inventory;
}

}  // namespace

void export_archive(Workshop& workshop, const v1::ExportRequest& request,
                    const std::function<void(const v1::ExportResponse&)>& send,
                    const std::stop_token& stop) {
  if (request.has_program()) lang::signature_of(request.program());  // bad input comes first
  Spool spool;
  const v1::Inventory inventory = write_archive(workshop, request, spool, stop);
  v1::ExportResponse part;
  spool.replay([&](std::string_view bytes) {
    if (!part.data().empty()) send(part);
    part.mutable_data()->assign(bytes);
  });
  *part.mutable_exported() = inventory;
  send(part);
}

v1::ImportResponse import_archive(Workshop& workshop, Callers callers,
                                  const std::function<bool(v1::ImportRequest&)>& receive,
                                  const std::stop_token& stop) {
  v1::ImportResponse response;
  ArchiveChecker checker;
  ArchiveDecoder decoder([&](const v1::ArchiveRecord& record) {
    checker.check(record);
    count_record(record, *response.mutable_read());
  });
  Spool spool;
  std::optional<bool> trust;
  for (v1::ImportRequest part; receive(part);) {
    if (!trust) trust = part.trust_binaries();
    if (*trust && callers != Callers::kOwner) {
      throw InputError(
          "a server trusts no binary that comes over the network; import with --db on its machine");
    }
    decoder.add(part.data());
    spool.append(part.data());
  }
  decoder.finish();
  for (const std::string& warning : checker.warnings()) response.add_warnings(warning);
  merge_archive(workshop, spool, checker, trust.value_or(false), response, stop);
  return response;
}

}  // namespace tctune::server
