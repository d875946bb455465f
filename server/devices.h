#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tuner/measure/device.h"

namespace tctune::server {

// As measure::open_device.
using DeviceOpener =
    std::function<std::unique_ptr<measure::Device>(v1::DeviceKind, const std::string& target)>;

struct OpenDevice {
  std::shared_ptr<measure::Device> device;
  v1::DeviceInfo info;  // with the notice that belongs to this request
};

// Throws InputError for a number that names no kind. Gives DEVICE_KIND_AUTO for unspecified.
v1::DeviceKind checked_kind(v1::DeviceKind kind);

// Gives everyone who means the same device the same object, so that two jobs never time on one GPU
// at once, and so that children and references are reused. Thread-safe.
class Devices {
 public:
  explicit Devices(DeviceOpener opener) : opener_(std::move(opener)) {}

  // Throws as measure::open_device does.
  OpenDevice open(v1::DeviceKind kind, const std::string& target);

  // A known target or this machine's GPU, by name. For an empty name, that GPU or else the default.
  // Throws InputError.
  v1::Target target(const std::string& name);

 private:
  using Key = std::pair<v1::DeviceKind, std::string>;

  v1::Target own_target();
  void keep_warm(const std::shared_ptr<measure::Device>& device);

  const DeviceOpener opener_;
  std::mutex mutex_;
  std::map<Key, v1::DeviceInfo> answers_;                // by what was asked
  std::map<Key, std::weak_ptr<measure::Device>> alive_;  // by what they are
  std::deque<std::shared_ptr<measure::Device>> warm_;    // the last used comes first
};

}  // namespace tctune::server
