// Every command, with its flags and its help.
#include "client/cli/commands.h"
#include "client/cli/configuration.h"
#include "client/cli/flags.h"

namespace tctune::cli {
namespace {

void declare_making(Commands& commands) {
  commands
      .add("inspect", inspect, "Check a program, and print its shapes and costs",
           "matmul.tc --size M=512,K=512,N=512")
      .program()
      .toggle("--dump", &Arguments::dump, "Show each stage's IR")
      .target()
      .options("The mapping to dump")
      .service();
  commands.add("grad", grad, "Print a program's gradient, as TC", "matmul.tc --wrt A --out grad.tc")
      .program()
      .list("--wrt", &Arguments::wrt, "A,B",
            "The inputs whose gradients are wanted; all float ones by default")
      .toggle("--save", &Arguments::save,
              "Print a forward and a backward definition that pass intermediates along")
      .value("--out", &Arguments::out, "FILE", "Write it here in place of standard output")
      .service();
  commands
      .add("compile", compile, "Write a bundle with no search",
           "matmul.tc --size M=512,K=512,N=512 --options '{\"unroll\": 4}' --out matmul")
      .program()
      .out("The folder for the bundle")
      .emit()
      .options("The mapping")
      .device("cuda insists on this machine's GPU as the target")
      .service();
  commands
      .add("tune", tune, "Search for the fastest kernel. Ctrl-C stops and keeps the best",
           "matmul.tc --size M=512,K=512,N=512 --time 2m --out matmul")
      .program("A TC program, - for standard input, or a list such as kernels.toml")
      .value("--trials", &Arguments::trials, "N",
             "The most new trials; with no --time, up to 100 until it converges")
      .value("--time", &Arguments::time, "SPAN", "The longest search: 90, 60s, 2m or 1h")
      .value("--seed", &Arguments::seed, "N", "Seeds the search; 0 by default")
      .value("--strategy", &Arguments::strategy, "NAME", "auto (the default), random or genetic")
      .value("--keep", &Arguments::keep, "N", "How many results keep their binaries; 10")
      .toggle("--refresh", &Arguments::refresh,
              "Time the stored best again; search only with --trials or --time")
      .toggle("--detach", &Arguments::detach, "Print the job's id and leave it to the server")
      .value("--request-id", &Arguments::request_id, "TEXT",
             "Makes the command safe to repeat: the same id gets the same job")
      .reconnect()
      .out("Write the best as a bundle here", /*required=*/false)
      .emit()
      .trace("the trials")
      .options("Options to pin")
      .device()
      .service();
  commands
      .add("import-onnx", import_onnx, "Turn an ONNX model into a TC program and its parameters",
           "resnet.onnx --size batch=8 --out resnet")
      .positional("MODEL", &Arguments::path, "An ONNX file")
      .out("The folder for model.tc, names.json and each parameter's NAME.npy")
      .list("--size", &Arguments::sizes, "batch=8", "Values of symbolic dimensions; repeatable")
      .list("--bind", &Arguments::bindings, "NAME=x.npy",
            "Make an input a constant, from a .npy or an ONNX .pb; repeatable")
      .list("--operators", &Arguments::operators, "FILE.tc",
            "TC definitions named after custom operators; repeatable")
      .json();
}

void declare_using(Commands& commands) {
  commands
      .add("top", top, "List the best stored results", "matmul.tc --size M=512,K=512,N=512 -k 5")
      .program()
      .value("-k", &Arguments::count, "N", "How many; 10 by default")
      .ranking()
      .service();
  commands
      .add("fetch", fetch, "Write a stored result as a bundle",
           "matmul.tc --size M=512,K=512,N=512 --out matmul")
      .program("A TC program, or with --lock a lockfile (kernels.lock by default)",
               /*required=*/false)
      .out("The folder for the bundle")
      .emit()
      .toggle("--lock", &Arguments::lock, "Write exactly the bundles of a lockfile, or none")
      .value("--rank", &Arguments::rank, "N", "Which result; 1, the best, by default")
      .value("--trial", &Arguments::trial, "ID", "The result with this trial in `tctune top`")
      .toggle("--nearest", &Arguments::nearest,
              "With nothing stored, adapt the closest stored options and check the kernel")
      .ranking()
      .service();
  commands
      .add("run", run, "Compute the outputs of a program or a bundle",
           "matmul.tc --input A=a.npy --input B=b.npy --out results")
      .program("A TC program, or a bundle's folder")
      .list("--input", &Arguments::inputs, "NAME=x.npy", "An input; repeatable")
      .list("--inputs", &Arguments::input_folders, "DIR",
            "A folder with NAME.npy for inputs; repeatable, and --input wins")
      .out("The folder for each output's NAME.npy", /*required=*/false)
      .toggle("--check", &Arguments::check,
              "Name the first statement that makes a NaN or an infinity or reads out of range")
      .value("--dump-tensors", &Arguments::dump_tensors, "DIR",
             "Write what each statement computes as NAME.npy")
      .trace("the run")
      .options("A mapping in place of the best stored one")
      .device("auto (the default), cuda, emulator or cpu")
      .service();
  commands.add("profile", profile, "Time a bundle, and say what limits it", "matmul --target a100")
      .positional("BUNDLE", &Arguments::path, "A bundle's folder")
      .numerics()
      .device()
      .service();
}

void declare_sharing(Commands& commands) {
  commands.add("export", export_archive, "Write the stored results to an archive", "results.tctune")
      .positional("FILE", &Arguments::path, "The archive to write, or - for standard output")
      .named_program("Only this program's results, at all its sizes")
      .service();
  commands.add("import", import_archive, "Merge an archive into the database", "results.tctune")
      .positional("FILE", &Arguments::path, "An archive, or - for standard input")
      .toggle("--trust", &Arguments::trust,
              "Run and hand out its binaries as they are; not with --server")
      .service();
  commands
      .add("import-options", import_options,
           "Seed searches from a cache of the original Tensor Comprehensions",
           "matmul.options --program matmul.tc")
      .positional("FILE", &Arguments::path,
                  "An options cache, or a .cuda cache whose launch bounds to print")
      .named_program("The program that the options were tuned for")
      .service();
}

void declare_jobs(Commands& commands) {
  commands.add("jobs", jobs, "List jobs, newest first", "--state running --user ci")
      .value("--limit", &Arguments::count, "N", "How many; 50 by default")
      .value("--state", &Arguments::state, "STATE",
             "Only those queued, running, succeeded, failed, cancelled or abandoned")
      .value("--user", &Arguments::user, "NAME", "Only those that this user started or joined")
      .value("--page", &Arguments::page, "TOKEN", "Go on where an earlier listing stopped")
      .service();
  commands
      .add("watch", watch, "Follow a job. Ctrl-C leaves it running", "JOB --server 127.0.0.1:7000")
      .positional("JOB", &Arguments::job, "An id from `tctune jobs`")
      .trace("the trials")
      .reconnect()
      .service();
  commands.add("cancel", cancel, "Stop a job, keeping its results", "JOB --server 127.0.0.1:7000")
      .positional("JOB", &Arguments::job, "An id from `tctune jobs`")
      .value("--request-id", &Arguments::request_id, "TEXT",
             "Withdraw only this request; the job goes on if others want it")
      .service();
}

Flags& declare_settings(Flags& flags, Daemon daemon) {
  flags.config();
  for (const SettingFlag& flag : setting_flags(daemon)) flags.setting(flag);
  return flags
      .list("--set", &Arguments::assignments, "KEY=VALUE",
            "Any key of the file, such as limits.queued_jobs=16; repeatable")
      .toggle("--check-config", &Arguments::check_config,
              "Check the settings and the files that they name, and exit");
}

void declare_serving(Commands& commands) {
  Flags server = commands.add("serve", serve, "Run the service and its dashboard",
                              "--listen 127.0.0.1:7000 --db team.db");
  declare_settings(server, Daemon::kServer)
      .toggle("--private", &Arguments::for_parent,
              "Serve this user only, on a Unix socket, until standard input closes")
      .json();
  commands.add("dashboard", dashboard, "Open the dashboard on a local database", "--db results.db")
      .value("--http", &Arguments::http, "ADDR",
             "A port on loopback; 50080, or any free one if that is taken")
      .toggle("--no-browser", &Arguments::no_browser, "Only print the URL")
      .local();
  Flags device = commands.add("worker", worker, "Serve one device to a server that has --workers",
                              "--gpu 0 --listen 127.0.0.1:7001");
  declare_settings(device, Daemon::kWorker).json();
  commands.add("workers", workers, "List a server's workers", "--server 127.0.0.1:7000").service();
  commands
      .add("doctor", doctor, "Say what GPU, driver and NVRTC this machine or a server has",
           "--json")
      .service();
}

void declare_upkeep(Commands& commands) {
  commands.add("backup", backup, "Copy the database, even while it is in use", "monday.db")
      .positional("FILE", &Arguments::path, "The copy to write, or - for standard output")
      .toggle("--force", &Arguments::force, "Replace an earlier backup of that name")
      .service();
  commands
      .add("prune", prune, "Remove old trials, jobs and cached binaries",
           "--older-than 90d --dry-run")
      .value("--older-than", &Arguments::older_than, "SPAN",
             "Only what is older, such as 30d; alone, of every kind")
      .toggle("--failed", &Arguments::failed,
              "Trials that were infeasible, did not compile or timed out")
      .toggle("--stale", &Arguments::stale, "Trials whose times are stale")
      .value("--keep", &Arguments::keep, "N", "Results that rank below the best N")
      .toggle("--jobs", &Arguments::finished_jobs, "Finished jobs that have no trial left")
      .toggle("--cache", &Arguments::cache, "Binaries in the compile cache")
      .toggle("--dry-run", &Arguments::dry_run, "Only count")
      .service();
  commands.add("check", check, "Look for damage in the database", "--db monday.db").service();
  commands
      .add("token", token, "Create, list or revoke a server's tokens",
           "create ci --role tune --tokens /etc/tctune/tokens > ci.token")
      .positional("ACTION", &Arguments::action, "create, list or revoke")
      .positional("USER", &Arguments::subject, "The user; for revoke, a user or one token's id",
                  /*required=*/false)
      .value("--role", &Arguments::role, "ROLE", "For create: read, tune or admin")
      .setting({"--tokens", "FILE", "The tokens file, else that of --config"})
      .config()
      .json();
}

}  // namespace

void declare_commands(Commands& commands) {
  declare_making(commands);
  declare_using(commands);
  declare_sharing(commands);
  declare_jobs(commands);
  declare_serving(commands);
  declare_upkeep(commands);
}

}  // namespace tctune::cli
