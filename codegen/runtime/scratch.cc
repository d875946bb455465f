#include "codegen/runtime/scratch.h"

#include "codegen/runtime/driver.h"

namespace tctune::runtime {
namespace {

// The driver forbids allocation during a graph capture, unless the thread says that it knows the
// allocation will not be replayed.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) {
    driver.check(driver.exchange_capture_mode(&mode_), "setting the capture mode");
  }
  ~RelaxedCapture() { driver_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace

ScratchPool::Lease ScratchPool::lease(Stream stream) {
  // This one handle means another stream on each thread.
  const bool per_thread = stream == CU_STREAM_PER_THREAD;  // NOLINT(performance-no-int-to-ptr)
  const std::pair key(stream, per_thread ? std::this_thread::get_id() : std::thread::id());
  std::unique_lock lock(mutex_);
  auto buffer = buffers_.find(key);
  if (buffer == buffers_.end()) {
    const RelaxedCapture relaxed(driver_);
    buffer = buffers_.try_emplace(key, bytes_, driver_).first;
  }
  return {std::move(lock), {buffer->second.address(), bytes_}};
}

}  // namespace tctune::runtime
