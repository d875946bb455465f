#include <gmock/gmock.h>

#include <functional>
#include <thread>

#include "proto/error.h"
#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

using ::testing::ContainsRegex;
using enum FaultKind;

void expect_fault(const std::function<void()>& action, FaultKind kind, const std::string& pattern) {
  try {
    action();
    ADD_FAILURE() << "no fault, but expected: " << pattern;
  } catch (const Fault& fault) {
    EXPECT_EQ(fault.kind(), kind) << fault.what();
    EXPECT_THAT(fault.what(), ContainsRegex(pattern));
  }
}

std::string kernel_of(const std::string& body, const std::string& attributes = "") {
  return ".version 8.0\n.target sm_80\n.entry k()" + attributes +
         " {\n.reg .b32 r<2>; .reg .pred p;\n" + body + "\n}";
}

TEST(Faults, AVectorMayPassATensorsEndOnlyWithElementsThatNothingUses) {
  const auto last_used = [](const std::string& element) {
    const Module module(R"(.version 8.0 .target sm_80
      .entry k(.param .u64 in, .param .u64 out) {
        .reg .f32 a, b, c, d; .reg .b64 p, q;
        ld.param.u64 p, [in]; ld.param.u64 q, [out];
        ld.global.nc.v4.f32 {a, b, c, d}, [p];
        st.global.f32 [q], )" +
                        element + "; ret; }");
    const std::vector<float> in = {1, 2, 3};
    std::vector<float> out(1);
    Call(module, "k", {1}, {1}).in("In", in).out("Out", out).run();
    return out[0];
  };
  EXPECT_EQ(last_used("c"), 3);
  expect_fault([&] { last_used("d"); }, kOutOfBounds, "16 bytes at offset 0 of In");
}

TEST(Faults, AreCaughtAndLocated) {
  struct Case {
    const char* kernel;
    FaultKind kind;
    const char* pattern;
  };
  const Case cases[] = {
      {"overrun", kOutOfBounds,
       R"(in overrun, block \(0, 0, 0\), thread \(63, 0, 0\) writes 4 bytes at offset 256 of Out \(256 bytes\), which is out of bounds; PTX line [0-9]+: st.global.f32)"},
      {"underrun", kOutOfBounds, "offset -4 of In"},
      {"null_pointer", kOutOfBounds, "at 0x0,"},
      {"misaligned", kMisaligned, "8 bytes at offset 4 of In"},
      {"input_write", kReadOnlyWrite, "of In .*read-only"},
      {"shared_overrun", kOutOfBounds, "offset 256 of shared array first "},
      {"shared_misaligned", kMisaligned, "offset 2 of shared array .*tile"},
      {"dynamic_overrun", kOutOfBounds, R"(of shared array dynamic \(100 bytes\))"},
      {"local_overrun", kOutOfBounds, "local memory"},
      {"unwritten", kUnwrittenRead, "offset 252 of shared array"},
      {"read_after_write", kRace, R"(thread \(32, 0, 0\) reads.*thread \(0, 0, 0\) wrote)"},
      {"read_after_write_in_warp", kRace, "read after write"},
      {"write_after_read", kRace, "write after read"},
      {"write_after_write", kRace, "write after write"},
      {"atomic_and_plain", kRace, "read after write"},
      {"missing_wait", kRace, "offset 256 .*waited for its cp.async"},
      {"wait_without_barrier", kRace, "read after write"},
      {"copy_over_readers", kRace, "write after read"},
      {"divergent_barrier", kBarrier, "others wait at the one at PTX line"},
      {"partial_shuffle", kBarrier, "waits for lane 16"},
      {"wrong_members", kBarrier, "member mask"},
      {"short_barrier", kBarrier, "too few threads come to barrier 1"},
      {"endless", kBudgetExceeded, "endless loop"},
      {"assertion", kTrap, R"(thread \(63, 0, 0\) fails an assertion)"},
  };
  const Module module(compile(read_fixture("kernels/faults.cu")));
  const std::vector<float> in = random_floats(64, 1);
  std::vector<float> out(64);
  for (const Case& fault : cases) {
    SCOPED_TRACE(fault.kernel);
    Call call(module, fault.kernel, {1}, {64}, 100);
    call.in("In", in).out("Out", out).value(64);
    expect_fault([&] { call.run({.instruction_budget = 100000}); }, fault.kind, fault.pattern);
  }
}

TEST(Faults, OneBlockDoesNotSeeWhatTheLastLeftInSharedMemory) {
  const Module module(kernel_of(
      ".shared .b32 cell; mov.u32 r0, %ctaid.x; setp.lt.u32 p, r0, 3;"
      "@p st.shared.b32 [cell], 1; bar.sync 0; ld.shared.b32 r1, [cell]; add.u32 r0, r1, 1;"));
  for (const int threads : {1, 2}) {
    expect_fault([&] { Call(module, "k", {4}, {32}).run({.threads = threads}); }, kUnwrittenRead,
                 R"(block \(3, 0, 0\))");
  }
}

TEST(Faults, AreStillCaughtAfterTheRaceClockWraps) {
  const std::string loop =
      ".shared .b32 cell; st.shared.b32 [cell], 1; mov.u32 r0, 0;"
      "again: bar.sync 0; ld.shared.b32 r1, [cell]; add.u32 r0, r0, r1;"
      "setp.lt.u32 p, r0, 140000; @p bra again;";
  EXPECT_EQ(Call(Module(kernel_of(loop)), "k", {2}, {2}).run().warp_barriers, 140000);
  const Module racy(kernel_of(loop + "st.shared.b32 [cell], 2;"));
  expect_fault([&] { Call(racy, "k", {1}, {2}).run(); }, kRace, "write after read");
}

TEST(Faults, AStopRequestEndsAnEndlessLoop) {
  const Module module(kernel_of("again: bra again;"));
  std::stop_source source;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    source.request_stop();
  });
  EXPECT_THROW(
      Call(module, "k", {4}, {32})
          .run({.threads = 2, .instruction_budget = INT64_MAX, .stop = source.get_token()}),
      CancelledError);
}

TEST(Faults, BadPtxIsNamed) {
  const auto expect_refusal = [](const std::string& ptx, FaultKind kind, const char* pattern) {
    expect_fault([&] { Module{ptx}; }, kind, pattern);
  };
  expect_refusal(kernel_of("wgmma.fence.sync.aligned;"), kUnknownInstruction,
                 "wgmma.fence.sync.aligned at PTX line 5");
  expect_refusal(kernel_of("add.odd.s32 r0, r0, r1;"), kUnknownInstruction, "add.odd.s32");
  expect_refusal(kernel_of("cvt.rn.satfinite.e4m3x2.f32 r0, r0, r1;"), kUnknownInstruction,
                 "e4m3x2");
  expect_refusal(kernel_of("call malloc, ();"), kUnknownInstruction, "malloc");
  expect_refusal(kernel_of("call f;") + ".func f() { call f; }", kUnknownInstruction, "recursive");
  expect_refusal(kernel_of("add.s32 r2, r0, r1;"), kMalformedPtx, "line 5: add.s32 uses r2");
  expect_refusal(kernel_of("add.s32 r0, r1;"), kMalformedPtx, "too few operands");
  expect_refusal(kernel_of("add.s32 r0, r1, p;"), kMalformedPtx, "predicate");
  expect_refusal(kernel_of("add.s64 r0, 1, 2;"), kMalformedPtx, "cannot put its result in r0");
  expect_refusal(kernel_of("bra nowhere;"), kMalformedPtx, "nowhere");
  expect_refusal(kernel_of("twice: twice: ret;"), kMalformedPtx, "twice is defined twice");
  expect_refusal(kernel_of(std::string(1000, '{')), kMalformedPtx, "nest too deeply");
  expect_refusal("", kMalformedPtx, "expected '.version'");
  expect_refusal("\177ELF", kMalformedPtx, "line 1");
}

TEST(Faults, PtxThatIsCutShortIsRefused) {
  const std::string ptx = read_fixture("triton/tf32.ptx");
  for (size_t size = ptx.find(".entry") + 1; size < ptx.rfind('}'); size += 53) {
    EXPECT_THROW(Module{ptx.substr(0, size)}, Fault) << size;
  }
}

TEST(Faults, BadLaunchesAreRefused) {
  const Module module(kernel_of("ret;", " .maxntid 16, 4"));
  const auto expect_refusal = [&](const Launch& launch, const char* pattern,
                                  const RunOptions& options = {}) {
    expect_fault([&] { run(module, {}, launch, options); }, kInvalidLaunch, pattern);
  };
  expect_refusal({"other"}, "no such kernel");
  expect_refusal({"k", {0}}, "grid");
  expect_refusal({"k", {1, 65536}}, "grid");
  expect_refusal({"k", {1}, {1, 1, 65}}, "block");
  expect_refusal({"k", {1}, {65}}, "over 64 threads");
  expect_refusal({"k", {1}, {1}, 1 << 20}, "shared memory");
  expect_refusal({"k", {1}, {1}, 0, {std::byte{0}}}, "0 bytes of parameters, not 1");
  expect_refusal({"k", {2}}, "outside the grid", {.blocks = {{{2, 0, 0}}}});
}

TEST(AddressSpace, KeepsBuffersApartAndNoMoreAlignedThanAsked) {
  std::vector<std::byte> bytes(64);
  AddressSpace memory;
  const uint64_t first = memory.map("first", bytes, Access::kWritable, 4);
  const uint64_t second = memory.map_read_only("second", bytes);
  EXPECT_EQ(first % 8, 4);
  EXPECT_EQ(memory.find(second + 63)->name, "second");
  EXPECT_EQ(memory.find(first + 64), nullptr);
  EXPECT_THROW(memory.map_at({"overlap", first - 1, bytes}), std::invalid_argument);
  EXPECT_THROW(memory.map_at({"high", kReservedAddresses - 1, bytes}), std::invalid_argument);
  EXPECT_TRUE(memory.unmap(first));
  EXPECT_EQ(memory.find(first), nullptr);
}

}  // namespace
}  // namespace tctune::emulator::testing
