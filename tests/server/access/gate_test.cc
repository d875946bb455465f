// Who gets through to a server or a worker, and how much they may ask, as a client sees it.
#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/support/sync_stream.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <thread>

#include "proto/error.h"
#include "server/access/link.h"
#include "server/access/rpc_server.h"
#include "server/access/token_file.h"
#include "server/fleet/worker.h"
#include "server/operations/log.h"
#include "server/operations/route.h"
#include "server/server.h"
#include "tctune/v1/library.pb.h"
#include "tctune/v1/service.pb.h"
#include "tests/server/access/certificates.h"
#include "tests/support/files.h"
#include "tests/support/processes.h"

namespace tctune::server {
namespace {

namespace fs = std::filesystem;
using ::testing::AnyOf;
using ::testing::Contains;
using testing::eventually;
using ::testing::HasSubstr;
using ::testing::Not;
using Channel = std::shared_ptr<grpc::Channel>;

constexpr const char* kCheck = "grpc.health.v1.Health/Check";
constexpr const char* kReflect = "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
constexpr const char* kListJobs = "tctune.v1.Tuner/ListJobs";
constexpr const char* kWatch = "tctune.v1.Tuner/WatchJob";
constexpr const char* kServing = "\x08\x01";
constexpr const char* kWrongToken = "tctune_not_in_the_file";

// Stated apart from the server's own table, so that a change to either is noticed.
const std::map<std::string, std::optional<Role>> kNeeds = {
    {"Tuner/Inspect", Role::kRead},
    {"Tuner/Differentiate", Role::kRead},
    {"Tuner/TopK", Role::kRead},
    {"Tuner/FetchKernel", Role::kRead},
    {"Tuner/DescribeServer", Role::kRead},
    {"Tuner/GetJob", Role::kRead},
    {"Tuner/ListJobs", Role::kRead},
    {"Tuner/ListTrials", Role::kRead},
    {"Tuner/WatchJob", Role::kRead},
    {"Tuner/Compile", Role::kTune},
    {"Tuner/Run", Role::kTune},
    {"Tuner/RunStream", Role::kTune},
    {"Tuner/StartJob", Role::kTune},
    {"Tuner/CancelJob", Role::kTune},
    {"Library/ListProblems", Role::kRead},
    {"Library/ListProblemTrials", Role::kRead},
    {"Library/SearchLibrary", Role::kRead},
    {"Library/GetProblem", Role::kRead},
    {"Library/TabulateTrials", Role::kRead},
    {"Library/Diagnose", Role::kRead},
    {"Library/ListExamples", Role::kRead},
    {"Library/PlanJob", Role::kRead},
    {"Library/FetchLocked", Role::kRead},
    {"Library/Export", Role::kRead},
    {"Library/LockKernel", Role::kTune},
    {"Library/AddSeeds", Role::kTune},
    {"Library/Import", Role::kAdmin},
    {"Admin/Backup", Role::kAdmin},
    {"Admin/Prune", Role::kAdmin},
    {"Admin/Check", Role::kAdmin},
    {"Fleet/ListWorkers", Role::kRead},
    {"Worker/DescribeWorker", Role::kAdmin},
    {"Worker/Perform", Role::kAdmin},
    {"Health/Check", std::nullopt},
    {"Health/Watch", Role::kRead},
    {"ServerReflection/ServerReflectionInfo", Role::kRead},
};

struct Answer {
  grpc::Status status;
  std::string first_message;
  std::string retry_after;
};

void PrintTo(const Answer& answer, std::ostream* out) {
  *out << "code " << answer.status.error_code() << ": " << answer.status.error_message();
}

MATCHER_P(HasCode, code, "") { return arg.status.error_code() == code; }
MATCHER_P2(Fails, code, text, "") {
  return arg.status.error_code() == code &&
         arg.status.error_message().find(text) != std::string::npos;
}
MATCHER_P(IsBusy, text, "") {
  return ExplainMatchResult(Fails(grpc::RESOURCE_EXHAUSTED, text), arg, result_listener) &&
         !arg.retry_after.empty();
}
MATCHER_P(IsTooMuch, text, "") {
  return ExplainMatchResult(Fails(grpc::RESOURCE_EXHAUSTED, text), arg, result_listener) &&
         arg.retry_after.empty();
}

// A call of any kind, with messages in the wire format.
class OpenCall {
 public:
  OpenCall(const Channel& channel, const std::string& method, const std::string& token)
      : path_("/" + method) {
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
    context_.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(3));
    stream_.reset(
        grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
            channel.get(), {path_.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context_));
  }

  OpenCall& send(const std::string& message) {
    const grpc::Slice slice(message);
    stream_->Write(grpc::ByteBuffer(&slice, 1));
    return *this;
  }

  OpenCall& close() {
    stream_->WritesDone();
    return *this;
  }

  std::optional<std::string> receive() {
    grpc::ByteBuffer bytes;
    if (!stream_->Read(&bytes)) return std::nullopt;
    grpc::Slice whole;
    return bytes.DumpToSingleSlice(&whole).ok() ? std::string(whole.begin(), whole.end()) : "";
  }

  void cancel() { context_.TryCancel(); }

  // It sends nothing more, so it returns only if the server ends the call by itself.
  Answer finish() {
    Answer answer = {.first_message = receive().value_or("")};
    while (receive()) {
    }
    answer.status = stream_->Finish();
    for (const auto& [key, value] : context_.GetServerTrailingMetadata()) {
      if (key == "retry-after-ms") answer.retry_after.assign(value.begin(), value.end());
    }
    return answer;
  }

 private:
  const std::string path_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream_;
};

Answer call(const Channel& channel, const std::string& method, const std::string& token,
            const std::string& request = "") {
  return OpenCall(channel, method, token).send(request).close().finish();
}

Channel connect(const std::string& address, const LinkOptions& options = {},
                const std::optional<std::string>& tls_name = {}) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return Link(options).connect(address, tls_name, arguments);
}

std::vector<std::string> field_of(const std::string& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  EXPECT_TRUE(fields.ParseFromString(message));
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() == number) values.push_back(fields.field(i).length_delimited());
  }
  return values;
}

// With `trusted` it speaks TLS. 0 if there is no answer.
int http_status(const std::string& address, const Route& route, const std::string& token,
                const std::optional<fs::path>& trusted = {}) {
  std::unique_ptr<BIO, void (*)(BIO*)> stream(BIO_new_connect(address.c_str()), BIO_free_all);
  if (trusted) {
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                               SSL_CTX_free);
    EXPECT_EQ(SSL_CTX_load_verify_file(context.get(), trusted->c_str()), 1);
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    stream.reset(BIO_push(BIO_new_ssl(context.get(), /*client=*/1), stream.release()));
  }
  const std::string request = route.method + " " + route.pattern + " HTTP/1.1\r\nHost: " + address +
                              "\r\n" +
                              (token.empty() ? "" : "Authorization: Bearer " + token + "\r\n") +
                              "Content-Type: application/json\r\n\r\n";
  if (BIO_puts(stream.get(), request.c_str()) <= 0) return 0;
  std::string start = "HTTP/1.1 000";
  for (char& letter : start) {
    if (BIO_read(stream.get(), &letter, 1) != 1) return 0;
  }
  return start.starts_with("HTTP/") ? std::stoi(start.substr(start.find(' '))) : 0;
}

class GateTest : public ::testing::Test {
 protected:
  GateTest() {
    for (const auto& [user, role] :
         {std::pair("ci", Role::kRead), {"training", Role::kTune}, {"oncall", Role::kAdmin}}) {
      token_[role] = create_token(*access_.tokens, user, role).secret;
    }
    logging_.emplace(LogOptions{
        .level = LogLevel::kDebug, .format = LogFormat::kJson, .descriptor = log_descriptor_});
  }

  // Whatever a test did, at the most talkative level.
  ~GateTest() override {
    server_.reset();
    rpc_.reset();
    logging_.reset();
    close(log_descriptor_);
    EXPECT_THAT(log(), Not(HasSubstr(kWrongToken)));
    for (const auto& [role, token] : token_) EXPECT_THAT(log(), Not(HasSubstr(token.substr(7))));
  }

  fs::path path(const std::string& name) const { return folder_.path() / name; }
  std::string log() const { return testing::read_file(path("log")); }
  bool logs(const std::string& text) const {
    return eventually([&] { return log().find(text) != std::string::npos; });
  }

  // In one step, as the server may be looking.
  fs::path replace(const std::string& name, const std::string& text) const {
    testing::write_file(path("draft"), text);
    fs::rename(path("draft"), path(name));
    return path(name);
  }

  // Gives what a client needs to trust it.
  LinkOptions use_tls() {
    const testing::Certificate made = testing::make_certificate();
    access_.tls_cert = replace("tls.crt", made.certificate);
    access_.tls_key = replace("tls.key", made.key);
    return {.tls_ca = replace("ca.crt", made.certificate)};
  }

  void start_server(const Limits& limits = {}) {
    server_.emplace(ServerOptions{.database = path("tctune.db"),
                                  .listen = "0",
                                  .http = "0",
                                  .access = access_,
                                  .limits = limits});
    channel_ = connect(server_->address());
  }

  // ListJobs answers at once. WatchJob and Compile send a message, and then last until stopped.
  void start_stand_in(const Limits& limits = {}) {
    const auto linger = [](Call& call) {
      call.write(v1::Job());
      eventually([&] { return call.stop().stop_requested(); });
      throw CancelledError();
    };
    Methods methods;
    methods.stream(kWatch, linger);
    methods.stream("tctune.v1.Tuner/Compile", linger);
    for (const char* name : {kListJobs, "tctune.v1.Tuner/Unlisted", "tctune.v1.Library/LockKernel",
                             "tctune.v1.Library/FetchLocked"}) {
      methods.stream(name, [](Call& call) { call.answer(v1::Job()); });
    }
    rpc_.emplace(Endpoint{.listen = "0"}, gate_.emplace(access_, limits), methods);
    channel_ = connect(rpc_->address());
  }

  std::unique_ptr<OpenCall> linger(const std::string& method, Role role) {
    auto open = std::make_unique<OpenCall>(channel_, method, token_[role]);
    EXPECT_TRUE(open->receive());
    return open;
  }

  // Tries every method that reflection lists with every kind of token, and gives their names.
  std::vector<std::string> try_every_method(const Channel& channel) {
    const Answer listing = call(channel, kReflect, token_[Role::kRead], "\x3a\x01*");
    std::vector<std::string> tried;
    for (const std::string& entry : field_of(field_of(listing.first_message, 6).at(0), 1)) {
      const auto* service = google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
          field_of(entry, 1).at(0));
      EXPECT_NE(service, nullptr) << entry;
      for (int i = 0; service != nullptr && i < service->method_count(); ++i) {
        const std::string method = "/" + service->method(i)->name();
        SCOPED_TRACE(tried.emplace_back(service->name() + method));
        try_method(channel, service->full_name() + method, kNeeds.at(tried.back()));
      }
    }
    return tried;
  }

  void try_method(const Channel& channel, const std::string& method, std::optional<Role> needed) {
    // These send no request, so the answer shows that the server does not wait to read one.
    for (const char* token : {"", kWrongToken}) {
      EXPECT_THAT(OpenCall(channel, method, token).finish(),
                  HasCode(needed ? grpc::UNAUTHENTICATED : grpc::OK));
    }
    for (const auto& [role, token] : token_) {
      OpenCall open(channel, method, token);
      if (needed && role < *needed) {
        EXPECT_THAT(open.finish(), Fails(grpc::PERMISSION_DENIED,
                                         "needs the role " + std::string(role_name(*needed))));
      } else if (open.send("").close().receive()) {
        open.cancel();
        open.finish();
      } else {
        // Only the handler finds fault with an empty request.
        EXPECT_THAT(open.finish(),
                    AnyOf(HasCode(grpc::INVALID_ARGUMENT), HasCode(grpc::NOT_FOUND),
                          Fails(grpc::UNAVAILABLE, "the task is meant for another")));
      }
    }
  }

  static v1::Problem doubling(int count) {
    v1::Problem problem;
    problem.set_source("def twice(float(N) X) -> (Y) { Y(i) = X(i) + X(i) }");
    (*problem.mutable_sizes())["N"] = count;
    return problem;
  }

  // Its tensors take 8 bytes for each of `count`.
  static v1::RunStreamRequest run_header(int count) {
    v1::RunStreamRequest part;
    *part.mutable_header()->mutable_problem() = doubling(count);
    v1::TensorData& input = *part.mutable_header()->add_inputs();
    input.set_name("X");
    input.set_dtype("float32");
    input.add_shape(count);
    return part;
  }

  testing::TemporaryDirectory folder_;
  AccessOptions access_ = {.tokens = path("tokens")};
  std::map<Role, std::string> token_;
  const int log_descriptor_ = open(path("log").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  std::optional<Logging> logging_;
  std::optional<Server> server_;
  std::optional<Gate> gate_;
  std::optional<RpcServer> rpc_;
  Channel channel_;
};

TEST_F(GateTest, EveryMethodOfAServerAndAWorkerNeedsItsRole) {
  const LinkOptions trust = use_tls();
  start_server();
  std::vector<std::string> tried =
      try_every_method(connect(server_->address(), trust, "localhost"));

  // Without TLS, which is another way in.
  fleet::Worker worker({.listen = "0",
                        .access = {.tokens = access_.tokens},
                        .device = measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100")});
  for (const std::string& name : try_every_method(connect(worker.address()))) tried.push_back(name);
  for (const auto& [name, role] : kNeeds) EXPECT_THAT(tried, Contains(name));

  EXPECT_TRUE(logs(R"("method":"tctune.v1.Tuner/ListJobs","user":"ci","code":"OK")"));
  EXPECT_TRUE(logs(R"("method":"tctune.v1.Tuner/Run","user":"ci","code":"PERMISSION_DENIED")"));
}

TEST_F(GateTest, EveryRouteNeedsItsRole) {
  const LinkOptions trust = use_tls();
  start_server();
  std::vector<std::string> open;
  std::vector<std::string> refused;
  for (const Route& route : server_->http_routes()) {
    SCOPED_TRACE(route.method + " " + route.pattern);
    const auto status = [&](const std::string& token) {
      return http_status(server_->http_address(), route, token, trust.tls_ca);
    };
    const int without_role = route.pattern == "/assets/{name}" ? 404 : 200;
    for (const char* token : {"", kWrongToken}) {
      EXPECT_EQ(status(token), route.role ? 401 : without_role);
    }
    for (const auto& [role, token] : token_) {
      if (route.role && role < *route.role) {
        EXPECT_EQ(status(token), 403);
        refused.push_back(fmt::format("{} {} to {}", route.method, route.pattern, role_name(role)));
      } else {
        EXPECT_THAT(status(token), AnyOf(200, 400, 404));
      }
    }
    if (!route.role) open.push_back(route.pattern);
  }
  EXPECT_THAT(open, ::testing::UnorderedElementsAre(
                        "/healthz", "/readyz", "/api/v1/access", "/", "/library",
                        "/problems/{rest...}", "/compare", "/jobs", "/jobs/{rest...}", "/workers",
                        "/new", "/library/", "/compare/", "/workers/", "/new/", "/assets/{name}"));
  EXPECT_THAT(refused, ::testing::UnorderedElementsAre("POST /api/v1/jobs to read",
                                                       "POST /api/v1/jobs/{job}/cancel to read"));
}

TEST_F(GateTest, AWorkersRoutesAreGuardedToo) {
  fleet::Worker worker({.listen = "0",
                        .http = "0",
                        .access = access_,
                        .device = measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100")});
  const Route metrics("GET", "/metrics", Role::kRead, {});
  for (const char* token : {"", kWrongToken}) {
    EXPECT_EQ(http_status(worker.http_address(), metrics, token), 401);
  }
  EXPECT_EQ(http_status(worker.http_address(), metrics, token_[Role::kRead]), 200);
}

TEST_F(GateTest, AChannelInsideTheProcessPassesTheGateToo) {
  start_server();
  EXPECT_THAT(call(server_->channel(), kListJobs, ""), HasCode(grpc::UNAUTHENTICATED));
  EXPECT_THAT(call(server_->channel(), "tctune.v1.Tuner/Run", token_[Role::kRead]),
              HasCode(grpc::PERMISSION_DENIED));
}

TEST_F(GateTest, AMethodWithNoRuleIsRefusedToEverybody) {
  start_stand_in();
  for (const Channel& channel : {channel_, rpc_->channel()}) {
    EXPECT_THAT(call(channel, "tctune.v1.Tuner/Unlisted", token_[Role::kAdmin]),
                HasCode(grpc::UNIMPLEMENTED));
  }
  EXPECT_THAT(call(channel_, "tctune.v1.Tuner/Unlisted", ""), HasCode(grpc::UNAUTHENTICATED));
  EXPECT_TRUE(logs("method_has_no_rule"));
}

TEST_F(GateTest, AnExposedAddressIsRefusedBeforeAnythingIsMade) {
  const auto refused = ::testing::ThrowsMessage<InputError>(HasSubstr("--insecure"));
  // With a folder for a database and no tokens file, neither could go on to serve.
  const AccessOptions access = {.tokens = path("absent")};
  EXPECT_THAT(
      [&] { Server({.database = folder_.path(), .listen = "0.0.0.0:0", .access = access}); },
      refused);
  EXPECT_THAT(
      [&] {
        Server({.database = folder_.path(), .listen = "0", .http = "0.0.0.0:0", .access = access});
      },
      refused);
}

TEST_F(GateTest, ReadGetsNoDeviceByFetchingTheNearest) {
  start_server();
  v1::FetchKernelRequest request;
  *request.mutable_problem() = doubling(64);
  request.set_target("h100");
  request.set_nearest(true);
  const auto fetch = [&](Role role) {
    return call(channel_, "tctune.v1.Tuner/FetchKernel", token_[role], request.SerializeAsString());
  };
  EXPECT_THAT(fetch(Role::kRead), Fails(grpc::PERMISSION_DENIED, "needs the role tune"));
  EXPECT_THAT(fetch(Role::kTune), HasCode(grpc::NOT_FOUND));

  request.set_or_default(true);
  v1::FetchKernelResponse response;
  ASSERT_TRUE(response.ParseFromString(fetch(Role::kRead).first_message));
  EXPECT_EQ(response.origin(), v1::KERNEL_ORIGIN_DEFAULT);
  EXPECT_THAT(response.warnings(), Contains(HasSubstr("needs the role tune")));
}

TEST_F(GateTest, TokensChangeWhileTheServerRuns) {
  start_stand_in();
  const auto lets_in = [&](const std::string& token) {
    return call(channel_, kListJobs, token).status.ok();
  };
  const auto watch = linger(kWatch, Role::kRead);
  revoke_tokens(*access_.tokens, "ci");
  EXPECT_THAT(watch->finish(),
              AnyOf(Fails(grpc::UNAUTHENTICATED, "revoked"), HasCode(grpc::CANCELLED)));
  EXPECT_FALSE(lets_in(token_[Role::kRead]));

  const std::string good = testing::read_file(*access_.tokens);
  replace("tokens", "ci admin " + token_[Role::kRead]);
  EXPECT_TRUE(logs("tokens:1: expected sha256:"));
  fs::remove(*access_.tokens);
  EXPECT_TRUE(logs("No such file"));
  EXPECT_TRUE(lets_in(token_[Role::kTune]));
  EXPECT_FALSE(lets_in(token_[Role::kRead]));
  EXPECT_FALSE(lets_in(""));

  replace("tokens", good);
  const std::string added = create_token(*access_.tokens, "ci", Role::kRead).secret;
  EXPECT_TRUE(eventually([&] { return lets_in(added); }));
}

TEST_F(GateTest, ALinkChecksTheCertificateAndShowsItsCurrentToken) {
  LinkOptions link = use_tls();
  link.token_file = replace("token", std::string(kWrongToken) + "\n");
  start_stand_in();
  const Channel channel = connect(rpc_->address(), link, "localhost");
  EXPECT_THAT(call(channel, kListJobs, ""), Fails(grpc::UNAUTHENTICATED, "does not know"));
  replace("token", token_[Role::kRead]);
  EXPECT_TRUE(eventually([&] { return call(channel, kListJobs, "").status.ok(); }));

  EXPECT_THAT(call(channel_, kCheck, ""), HasCode(grpc::UNAVAILABLE)) << "without TLS";
  EXPECT_TRUE(logs("Handshake failed"));
  EXPECT_THAT(call(connect(rpc_->address(), link, "other.invalid"), kCheck, ""),
              HasCode(grpc::UNAVAILABLE));
}

TEST_F(GateTest, ARenewedCertificateIsTakenOnceItsKeyIsThere) {
  const LinkOptions trusts_old = use_tls();
  start_server();
  const testing::Certificate renewed = testing::make_certificate();
  const LinkOptions trusts_new = {.tls_ca = replace("new.crt", renewed.certificate)};
  const Route probe("GET", "/healthz", kAnyone, {});
  const auto connects = [&](const LinkOptions& trust) {
    const bool ok = call(connect(server_->address(), trust, "localhost"), kCheck, "").status.ok();
    EXPECT_EQ(http_status(server_->http_address(), probe, "", trust.tls_ca), ok ? 200 : 0);
    return ok;
  };
  EXPECT_NE(http_status(server_->http_address(), probe, ""), 200) << "without TLS";
  replace("tls.crt", renewed.certificate);
  EXPECT_TRUE(logs("does not match"));
  EXPECT_TRUE(connects(trusts_old));
  EXPECT_FALSE(connects(trusts_new));

  const Channel earlier = connect(server_->address(), trusts_old, "localhost");
  EXPECT_THAT(call(earlier, kCheck, ""), HasCode(grpc::OK));
  replace("tls.key", renewed.key);
  EXPECT_TRUE(logs("credentials_reloaded"));
  EXPECT_TRUE(connects(trusts_new));
  EXPECT_FALSE(connects(trusts_old));
  EXPECT_THAT(call(earlier, kCheck, ""), HasCode(grpc::OK));
}

TEST_F(GateTest, HealthFollowsTheServer) {
  start_stand_in();
  const std::string unknown = "\x0a\x01?";
  EXPECT_THAT(call(channel_, kCheck, token_[Role::kRead], unknown), HasCode(grpc::NOT_FOUND));
  EXPECT_EQ(call(channel_, kCheck, "", unknown).first_message, kServing);
  OpenCall watch(channel_, "grpc.health.v1.Health/Watch", token_[Role::kRead]);
  EXPECT_EQ(watch.send("").close().receive(), kServing);
  rpc_->set_serving(false);
  EXPECT_EQ(watch.receive(), "\x08\x02");
  EXPECT_EQ(call(channel_, kCheck, "").first_message, "\x08\x02");
}

TEST_F(GateTest, LimitsOpenCallsOfEachKind) {
  start_stand_in({.open_watches = 2,
                  .open_watches_per_user = 1,
                  .heavy_calls = 2,
                  .heavy_calls_per_user = 1,
                  .open_calls_per_user = 2});
  const std::string compile = "tctune.v1.Tuner/Compile";
  const auto attempt = [&](const std::string& method, Role role) {
    return call(channel_, method, token_[role]);
  };
  const auto first_watch = linger(kWatch, Role::kRead);
  const auto second_watch = linger(kWatch, Role::kTune);
  EXPECT_THAT(attempt(kWatch, Role::kRead),
              IsBusy("ci has reached the limit of 1 open watches for one user "
                     "(limits.open_watches_per_user)"));
  EXPECT_THAT(attempt(kWatch, Role::kAdmin),
              IsBusy("limit of 2 open watches (limits.open_watches)"));

  const auto first_compile = linger(compile, Role::kAdmin);
  EXPECT_THAT(attempt(compile, Role::kAdmin), IsBusy("(limits.heavy_calls_per_user)"));
  // These compile too, when the bundle was not kept.
  EXPECT_THAT(attempt("tctune.v1.Library/LockKernel", Role::kAdmin), IsBusy("limits.heavy_calls"));
  EXPECT_THAT(attempt("tctune.v1.Library/FetchLocked", Role::kAdmin), IsBusy("limits.heavy_calls"));
  const auto second_compile = linger(compile, Role::kTune);
  EXPECT_THAT(
      [&] { const Permit third = gate_->begin_heavy_call({.user = "ci"}); },
      ::testing::ThrowsMessage<BusyError>(HasSubstr("2 heavy calls at once (limits.heavy_calls)")));
  EXPECT_THAT(attempt(kListJobs, Role::kTune), IsBusy("(limits.open_calls_per_user)"));
  EXPECT_THAT(attempt(kListJobs, Role::kRead), HasCode(grpc::OK));

  first_watch->cancel();
  EXPECT_TRUE(eventually(
      [&] { return OpenCall(channel_, kWatch, token_[Role::kRead]).receive().has_value(); }));
}

TEST_F(GateTest, LimitsEachUsersRateAndFailuresApart) {
  start_stand_in({.requests_per_second = 1, .failed_authentications_per_second = 1});
  const auto until_refused = [&](const std::string& token) {
    Answer answer;
    eventually([&] {
      answer = call(channel_, kListJobs, token);
      return answer.status.error_code() == grpc::RESOURCE_EXHAUSTED;
    });
    return answer;
  };
  EXPECT_THAT(until_refused(token_[Role::kRead]),
              IsBusy("ci is over the limit of 1 requests a second (limits.requests_per_second)"));
  EXPECT_THAT(until_refused(kWrongToken), IsTooMuch("(limits.failed_authentications_per_second)"));
  EXPECT_THAT(call(channel_, kListJobs, token_[Role::kTune]), HasCode(grpc::OK));
  EXPECT_THAT(call(channel_, kCheck, ""), HasCode(grpc::OK));
  EXPECT_TRUE(
      eventually([&] { return call(channel_, kListJobs, token_[Role::kRead]).status.ok(); }));
}

TEST_F(GateTest, LimitsMessagesAndArchives) {
  start_server({.message_bytes = 1024, .import_bytes = 1000});
  const std::string& token = token_[Role::kAdmin];
  v1::GetJobRequest request;
  request.set_job(std::string(1021, 'x'));
  ASSERT_EQ(request.ByteSizeLong(), 1024);
  EXPECT_THAT(call(channel_, "tctune.v1.Tuner/GetJob", token, request.SerializeAsString()),
              HasCode(grpc::NOT_FOUND));
  EXPECT_THAT(call(channel_, "tctune.v1.Tuner/Run", token, std::string(1025, 'x')),
              IsTooMuch("the message has 1025 bytes, over this server's limit of 1 KiB "
                        "(limits.message_bytes); RunStream takes"));
  EXPECT_THAT(call(channel_, kListJobs, token, "\xff"),
              Fails(grpc::INVALID_ARGUMENT, "not a valid"));

  v1::ImportRequest part;
  part.set_data(std::string(1001, 'x'));
  EXPECT_THAT(
      OpenCall(channel_, "tctune.v1.Library/Import", token).send(part.SerializeAsString()).finish(),
      IsTooMuch("limit of 1000 bytes (limits.import_bytes)"));
}

TEST_F(GateTest, LimitsTheTimeOfACompilation) {
  start_server({.compile_time = std::chrono::milliseconds(1)});
  v1::CompileRequest request;
  request.mutable_problem()->set_source(
      "def square(float(512, 512) A) -> (C) { C(m, n) +=! A(m, k) * A(k, n) }");
  request.set_target("h100");
  EXPECT_THAT(
      call(channel_, "tctune.v1.Tuner/Compile", token_[Role::kTune], request.SerializeAsString()),
      IsTooMuch("within 0.001 s (limits.compile_time)"));
}

TEST_F(GateTest, LimitsTensorsBeforeTheirDataArrives) {
  start_server({.tensor_bytes = 8192, .run_bytes = 4096});
  const std::string& token = token_[Role::kTune];
  const std::string run_stream = "tctune.v1.Tuner/RunStream";
  const auto too_large =
      IsTooMuch("take 8200 bytes, over this server's limit of 8 KiB (limits.tensor_bytes)");
  EXPECT_THAT(
      OpenCall(channel_, run_stream, token).send(run_header(1025).SerializeAsString()).finish(),
      too_large);
  EXPECT_THAT(
      call(channel_, "tctune.v1.Tuner/Run", token, run_header(1025).header().SerializeAsString()),
      too_large);
  v1::StartJobRequest job;
  *job.mutable_problem() = doubling(1025);
  EXPECT_THAT(call(channel_, "tctune.v1.Tuner/StartJob", token, job.SerializeAsString()),
              too_large);
  v1::FetchKernelRequest fetch;
  *fetch.mutable_problem() = doubling(1025);
  fetch.set_target("h100");
  fetch.set_nearest(true);
  EXPECT_THAT(call(channel_, "tctune.v1.Tuner/FetchKernel", token, fetch.SerializeAsString()),
              too_large);
  EXPECT_THAT(call(channel_, run_stream, token, run_header(513).SerializeAsString()),
              IsTooMuch("(limits.run_bytes)"));

  // Of two runs that do not fit together, one is refused and the other waits for its data.
  const std::string header = run_header(512).SerializeAsString();
  std::array<OpenCall, 2> runs = {OpenCall(channel_, run_stream, token),
                                  OpenCall(channel_, run_stream, token)};
  for (OpenCall& run : runs) run.send(header);
  EXPECT_TRUE(logs("other runs hold 4 KiB"));
  const auto no_data = Fails(grpc::INVALID_ARGUMENT, "0 bytes of data");
  EXPECT_THAT((std::array{runs[0].close().finish(), runs[1].close().finish()}),
              ::testing::UnorderedElementsAre(IsBusy("(limits.run_bytes)"), no_data));
  EXPECT_THAT(call(channel_, run_stream, token, header), no_data);
}

TEST_F(GateTest, ADrainWaitsForARunAndTakesNoOther) {
  start_server({.heavy_calls_per_user = 1});
  const std::string run_stream = "tctune.v1.Tuner/RunStream";
  std::array<OpenCall, 2> runs = {OpenCall(channel_, run_stream, token_[Role::kTune]),
                                  OpenCall(channel_, run_stream, token_[Role::kTune])};
  EXPECT_TRUE(logs("limits.heavy_calls_per_user")) << "so the other is in progress";
  std::jthread drain([&] { server_->drain(std::chrono::minutes(10)); });
  EXPECT_TRUE(eventually([&] {
    return call(channel_, run_stream, token_[Role::kAdmin]).status.error_code() ==
           grpc::UNAVAILABLE;
  }));
  const Route ready("GET", "/readyz", kAnyone, {});
  EXPECT_EQ(http_status(server_->http_address(), ready, ""), 503);
  EXPECT_EQ(call(channel_, kCheck, "").first_message, "\x08\x02");
  EXPECT_THAT(call(channel_, kListJobs, token_[Role::kRead]), HasCode(grpc::OK));
  for (OpenCall& run : runs) run.close();
  EXPECT_TRUE(logs("server_stopped"));
  EXPECT_TRUE(logs("ended before its header"));
}

}  // namespace
}  // namespace tctune::server
