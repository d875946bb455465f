#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <cstdint>

namespace tctune::db {

inline google::protobuf::Timestamp to_timestamp(int64_t milliseconds) {
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(milliseconds / 1000);
  timestamp.set_nanos(static_cast<int32_t>(milliseconds % 1000) * 1'000'000);
  return timestamp;
}

}  // namespace tctune::db
