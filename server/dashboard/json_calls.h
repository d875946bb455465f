#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "server/access/methods.h"
#include "server/operations/route.h"

namespace google::protobuf {
class Message;
}

// How an HTTP request becomes a call of a gRPC method's own handler, and its answer JSON.
namespace tctune::server {

// Protobuf JSON as --json prints it, but on one line that ends in a newline.
std::string json_line(const google::protobuf::Message& message);

// Sets the fields that the query's parameters name, which must be among `allowed`. One that is
// allowed and names no field is left to the caller. Throws InputError.
void read_query(const HttpRequest& http, const std::set<std::string>& allowed,
                google::protobuf::Message& request);

// The value of the parameter `name`. Throws InputError.
bool read_truth(const std::string& name, const std::string& text);
// A parameter that is no field of a request. 0 if it is absent.
int read_count(const HttpRequest& http, const std::string& name);

// Sets a field from text: one plain value, or enums with commas between. Throws InputError.
void read_field(const std::string& name, const std::string& text,
                google::protobuf::Message& request);

// Throws InputError, or HttpError for a body that is not declared to be JSON.
void read_body(const HttpRequest& http, google::protobuf::Message& request);

// One method of the server, by a name such as "tctune.v1.Tuner/TopK".
class JsonMethod {
 public:
  using Message = google::protobuf::Message;

  JsonMethod(const Methods& methods, Gate& gate, const std::string& name);

  const Rule& rule() const { return *rule_; }
  std::unique_ptr<Message> new_request() const;
  std::unique_ptr<Message> new_response() const;
  // The names of the request's fields that a query can set.
  std::set<std::string> plain_fields() const;

  // Runs the handler for the caller of `http`, and gives `receive` each message of the answer.
  void stream(const HttpRequest& http, const Message& request,
              const std::function<void(const Message&)>& receive) const;
  // For an answer of one message.
  void call(const HttpRequest& http, const Message& request, Message& response) const;

 private:
  Methods::Handler handler_;
  Gate* gate_;
  const Rule* rule_;
  const Message* request_type_;
  const Message* response_type_;
};

}  // namespace tctune::server
