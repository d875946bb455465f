#include "client/cpp/client.h"

#include <grpcpp/grpcpp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include "client/cpp/address.h"
#include "tctune/v1/service.grpc.pb.h"
#include "tests/client/expect_error.h"

namespace tctune::client {
namespace {

// Fails GetJob with the status code that is given as the job's id, and echoes a run's first input.
class FakeTuner : public v1::Tuner::Service {
 public:
  grpc::Status GetJob(grpc::ServerContext*, const v1::GetJobRequest* request, v1::Job*) override {
    return {static_cast<grpc::StatusCode>(std::stoi(request->job())), "the cause"};
  }

  grpc::Status RunStream(
      grpc::ServerContext*,
      grpc::ServerReaderWriter<v1::RunStreamResponse, v1::RunStreamRequest>* stream) override {
    v1::RunStreamRequest part;
    stream->Read(&part);
    if (part.header().target() == "bad") return {grpc::INVALID_ARGUMENT, "unknown target"};
    std::vector<v1::RunStreamResponse> answer(1);
    *answer.front().mutable_header()->mutable_outputs() = part.header().inputs();
    while (stream->Read(&part)) *answer.emplace_back().mutable_chunk() = part.chunk();
    for (const v1::RunStreamResponse& message : answer) stream->Write(message);
    return grpc::Status::OK;
  }

  // Sends one step, and then holds the stream open.
  grpc::Status WatchJob(grpc::ServerContext*, const v1::WatchJobRequest*,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    writer->Write(v1::WatchJobResponse());
    released.get_future().wait();
    return grpc::Status::OK;
  }

  std::promise<void> released;
};

class ClientTest : public ::testing::Test {
 protected:
  ClientTest() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    server_ = builder.RegisterService(&tuner_).BuildAndStart();
  }
  ~ClientTest() override { tuner_.released.set_value(); }

  Client connect() const {
    return Client::connect(std::to_string(port_), {}, std::chrono::minutes(2));
  }

 private:
  FakeTuner tuner_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST_F(ClientTest, GivesEachKindOfFailureItsType) {
  const Client client = connect();
  const auto fail_with = [&](grpc::StatusCode code) { client.get_job(std::to_string(code)); };
  EXPECT_BAD_INPUT(fail_with(grpc::INVALID_ARGUMENT), "the cause");
  EXPECT_ERROR(NotFoundError, fail_with(grpc::NOT_FOUND), "the cause");
  EXPECT_ERROR(UnavailableError, fail_with(grpc::UNAVAILABLE), "the cause");
  EXPECT_THAT([&] { fail_with(grpc::DATA_LOSS); },
              ::testing::Throws<ServiceError>(
                  ::testing::Property(&ServiceError::code, int{grpc::DATA_LOSS})));
  EXPECT_ERROR(ServiceError, client.describe_server(), "not tctune");
}

TEST_F(ClientTest, StreamsTensorsBeyondTheLimitOfOneMessage) {
  std::string data((5 << 20) + 3, 'a');
  for (size_t index = 0; index < data.size(); index += 4099) data[index] = index % 251;
  v1::RunRequest request;
  request.add_inputs()->set_name("large");
  request.mutable_inputs(0)->set_data(data);
  request.add_inputs()->set_name("small");
  request.mutable_inputs(1)->set_data("xy");

  const v1::RunResponse response = connect().run(request);
  ASSERT_EQ(response.outputs_size(), 2);
  EXPECT_TRUE(response.outputs(0).data() == data);
  EXPECT_EQ(response.outputs(1).data(), "xy");

  request.set_target("bad");
  EXPECT_BAD_INPUT(connect().run(request), "unknown target");
}

TEST_F(ClientTest, EndsACallOnAStopRequest) {
  std::stop_source source;
  const Client client = connect();
  const auto stop_at_once = [&](const v1::WatchJobResponse&) { source.request_stop(); };
  EXPECT_THROW(client.watch_job({}, stop_at_once, source.get_token()), CancelledError);
  EXPECT_THROW(client.get_job("0", source.get_token()), CancelledError);
}

TEST(Connect, SaysWhyAServerCannotBeReached) {
  const int held = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in bound{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof bound;
  ASSERT_EQ(bind(held, reinterpret_cast<sockaddr*>(&bound), length), 0);
  getsockname(held, reinterpret_cast<sockaddr*>(&bound), &length);
  const std::string address = "127.0.0.1:" + std::to_string(ntohs(bound.sin_port));

  EXPECT_ERROR(UnavailableError, Client::connect(address, {}, std::chrono::minutes(2)),
               address + ": Connection refused");
  ASSERT_EQ(listen(held, 1), 0);
  EXPECT_ERROR(UnavailableError, Client::connect(address, {}, std::chrono::milliseconds(100)),
               "no answer");
  close(held);
}

TEST(Address, FillsInWhatIsLeftOut) {
  EXPECT_EQ(parse_address("7000").target, "127.0.0.1:7000");
  EXPECT_EQ(parse_address(":7000").target, "127.0.0.1:7000");
  EXPECT_EQ(parse_address("gpus.example").target, "gpus.example:50051");
  EXPECT_EQ(parse_address("[::1]").target, "[::1]:50051");
  EXPECT_EQ(parse_address("unix:tuner.sock").target, "unix:tuner.sock");
  EXPECT_TRUE(parse_address("localhost:1").loopback);
  EXPECT_FALSE(parse_address("gpus.example:1").loopback);
  for (const char* text : {"", "host:", "host:0", "host:65536", "host:x", "http://host:1", "::1"}) {
    EXPECT_BAD_INPUT(parse_address(text), "HOST:PORT") << text;
  }
}

}  // namespace
}  // namespace tctune::client
