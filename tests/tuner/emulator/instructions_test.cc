// Single instructions, with results worked out from the PTX manual.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

// The code leaves its result in h (16 bits), r (32), d (64) or p; all start as zero. `t` is the
// thread's index, and `at` the address of 32 zero bytes of global memory.
struct Row {
  const char* code;
  uint64_t expected;  // in thread 5
};

uint64_t evaluate(const Row& row, bool portable) {
  const std::string ptx = fmt::format(R"(.version 8.0 .target sm_90 .address_size 64
    .const .align 4 .b8 table[8] = {{1, 0, 0, 0, 255, 254}};
    .global .align 8 .u64 pointer = generic(table) + 4;
    .entry test(.param .u64 results, .param .u64 scratch) {{
      .reg .pred p, q; .reg .b16 h, g; .reg .b32 r, s, t, u; .reg .b64 d, e, at;
      .shared .align 16 .b8 tile[512]; .local .align 8 .b8 frame[16];
      mov.pred p, 0; mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0; mov.u32 t, %tid.x;
      ld.param.u64 at, [scratch];
      {};
      cvt.u64.u16 e, h; or.b64 d, d, e; cvt.u64.u32 e, r; or.b64 d, d, e; @p or.b64 d, d, 1;
      ld.param.u64 at, [results]; mad.wide.u32 at, t, 8, at; st.global.u64 [at], d;
    }})",
                                      row.code);
  const Module module(ptx, {.portable = portable});
  std::vector<uint64_t> results(32);
  std::vector<uint64_t> scratch(4);
  Call(module, "test", {1}, {32}).out("results", results).out("scratch", scratch).run();
  return results[5];
}

void check(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    for (const bool portable : {false, true}) {
      try {
        const uint64_t result = evaluate(row, portable);
        EXPECT_EQ(result, row.expected) << fmt::format("{} gives {:#x}", row.code, result);
      } catch (const Fault& fault) {
        ADD_FAILURE() << row.code << ": " << fault.what();
      }
    }
  }
}

TEST(Instructions, IntegerArithmetic) {
  check({
      {"add.s16 h, 0x7fff, 2", 0x8001},
      {"add.sat.s32 r, 0x7fffffff, t", 0x7fffffff},
      {"sub.sat.s32 r, -0x7fffffff, t", 0x80000000},
      {"sub.s64 d, 0, 1", ~0ULL},
      {"mul.hi.s32 r, -2, t", 0xffffffff},
      {"mul.hi.u32 r, -2, t", 4},
      {"mul.hi.u16 h, 0xffff, 0xffff", 0xfffe},
      {"mul.hi.u64 d, -1, -1", ~1ULL},
      {"mul.hi.s64 d, 0x4000000000000000, -8", ~1ULL},
      {"mul.wide.s32 d, -3, t", -15ULL},
      {"mul.wide.s16 r, -3, 2", 0xfffffffa},
      {"mul.wide.u16 r, 0xffff, 0xffff", 0xfffe0001},
      {"mad.lo.s64 d, 0x100000001, 3, 1", 0x300000004},
      {"mad.hi.u32 r, 0x80000000, 6, t", 8},
      {"mul24.lo.s32 r, 0xffffff, t", 0xfffffffb},
      {"mul24.hi.u32 r, 0x1800000, 0x200", 0x10000},
      {"add.cc.u32 s, -1, t; addc.cc.u32 s, -1, 0; addc.u32 r, 7, 0", 8},
      {"sub.cc.u64 e, 1, 2; subc.u64 d, 7, 0", 6},
      {"mad.lo.cc.u32 s, -1, 1, 1; madc.hi.u32 r, -1, 2, 0", 2},
      {"sub.cc.u32 s, t, 1; addc.u32 r, 0, 0", 1},
      {"div.s32 r, -7, 2", 0xfffffffd},
      {"rem.s32 r, -7, 2", 0xffffffff},
      {"div.s32 r, 0x80000000, -1", 0x80000000},
      {"rem.s64 d, 0x8000000000000000, -1", 0},
      {"div.u32 r, t, 0", 0xffffffff},
      {"div.u16 h, 0xfffe, 2", 0x7fff},
      {"min.s16 h, -1, 1", 0xffff},
      {"max.u32 r, -1, t", 0xffffffff},
      {"max.s64 d, -1, 3", 3},
      {"abs.s16 h, -9", 9},
      {"neg.s32 r, t", 0xfffffffb},
      {"sad.s32 r, -2, t, 1", 8},
      {"dp4a.s32.u32 r, 0x01ff0203, 0x0aff0101, t", 0xffffff15},
      {"dp2a.hi.s32.s32 r, 0xffff0002, 0x03040000, 0", 5},
  });
}

TEST(Instructions, Bits) {
  check({
      {"shl.b32 r, t, 32", 0},
      {"shl.b64 d, 1, 63", 1ULL << 63},
      {"shr.s32 r, -8, 40", 0xffffffff},
      {"shr.u32 r, -8, 32", 0},
      {"add.u16 g, 0xffff, 0x8001; shr.u16 h, g, 4", 0x800},
      {"shr.s16 h, 0x8000, 4", 0xf800},
      {"shf.l.wrap.b32 r, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 r, 7, 9, 40", 9},
      {"bfe.s32 r, 0xf00, 8, 4", 0xffffffff},
      {"bfe.u64 d, 0xf000000000000000, 62, 8", 3},
      {"bfe.s32 r, -1, 4, 0", 0},
      {"bfi.b32 r, 0xff, 0x1000, 4, 4", 0x10f0},
      {"popc.b64 r, -1", 64},
      {"clz.b32 r, t", 29},
      {"bfind.s32 r, -6", 2},
      {"bfind.u32 r, 0", 0xffffffff},
      {"bfind.shiftamt.u64 r, 1", 63},
      {"brev.b32 r, t", 0xa0000000},
      {"prmt.b32 r, 0x33221180, 0x77665544, 0x8751", 0xff775511},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a},
      {"not.b16 h, 1", 0xfffe},
      {"cnot.b32 r, 0", 1},
      {"not.pred q, p; xor.pred p, q, p", 1},
      {"mov.b64 d, {t, 2}", 0x200000005},
      {"mov.b64 d, {1, 2, 3, 4}", 0x0004000300020001},
      {"mov.b32 {_, h}, 0x12345678", 0x1234},
  });
}

TEST(Instructions, ComparisonsAndSelections) {
  check({
      {"setp.lt.s32 p, -1, t", 1},
      {"setp.lo.u32 p, -1, t", 0},
      {"setp.ge.s16 p, 0x8000, 0", 0},
      {"setp.ne.f32 p, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 p, 0f7FC00000, 1.0", 1},
      {"setp.nan.f64 p, 0d7FF8000000000000, 1.0", 1},
      {"setp.eq.ftz.f32 p, 0f00000001, 0f80000000", 1},
      {"setp.eq.f32 p, 0f00000001, 0f80000000", 0},
      {"setp.gt.and.u32 q|p, t, 9, !p", 1},
      {"setp.lt.f16x2 q|p, 0xbc003c00, 0", 1},
      {"set.eq.f32.s32 r, t, 5", 0x3f800000},
      {"set.gt.bf16x2.bf16x2 r, 0x3f80bf80, 0", 0x3f800000},
      {"set.lt.u32.f16x2 r, 0x3c00bc00, 0", 0xffff},
      {"selp.b64 d, 1, 0x200000000, p", 0x200000000},
      {"slct.b32.s32 r, 1, 2, -1", 2},
      {"testp.subnormal.f32 p, 0f00000001", 1},
  });
}

TEST(Instructions, FloatArithmetic) {
  check({
      {"add.rp.f32 r, 1.0, 0f00000001", 0x3f800001},
      {"add.rz.f32 r, 1.0, 0f80000001; add.f32 s, 1.0, 0f80000001", 0x3f7fffff},
      {"add.rm.f32 s, 1.0, 1.0; add.f32 r, 1.0, 0f80000001", 0x3f800000},
      {"add.rp.ftz.f32 r, 1.0, 0f00000001", 0x3f800000},
      {"mul.ftz.f32 r, 0f80800000, 0.5", 0x80000000},
      {"fma.rn.f32 r, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"fma.rm.f64 d, 1.0, 1.0, -1.0", 1ULL << 63},
      {"add.sat.f32 r, 1.0, 0.5", 0x3f800000},
      {"mul.sat.f32 r, 0f7FC00000, 0.5", 0},
      {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
      {"sqrt.rp.f32 r, 2.0", 0x3fb504f4},
      {"min.f32 r, 0f7FC00000, 1.0", 0x3f800000},
      {"max.f32 r, -1.0, 0fFFC00000", 0xbf800000},
      {"min.f32 r, 0.0, -0.0", 0x80000000},
      {"max.f64 d, -0.0, 0.0", 0},
      {"max.NaN.f32 r, 0f7FC00000, 1.0", 0x7fffffff},
      {"max.f32 r, -1.0, 0.5, 1.0", 0x3f800000},
      {"copysign.f32 r, -2.0, 1.0", 0xbf800000},
      {"ex2.approx.f32 r, -149.0", 1},
      {"ex2.approx.ftz.f32 r, -127.0", 0},
      {"ex2.approx.f32 r, 0fFF800000", 0},
      {"ex2.approx.f32 r, 128.0", 0x7f800000},
      {"add.f16 h, 0x3c01, 0x1000", 0x3c02},
      {"mul.f16x2 r, 0x7bff0003, 0x40003800", 0x7c000002},
      {"fma.rn.f16 h, 0x3c01, 0x3c01, 0xbc02", 0x0010},
      {"fma.rn.relu.bf16x2 r, 0xbf804000, 0x3f804000, 0", 0x4080},
      {"sub.bf16 h, 0x4040, 0x3f80", 0x4000},
      {"neg.f16x2 r, 0x3c00bc00", 0xbc003c00},
      {"max.f16 h, 0x7e00, 0xbc00", 0xbc00},
  });
}

TEST(Instructions, Conversions) {
  check({
      {"cvt.s32.s8 r, 0x180", 0xffffff80},
      {"cvt.u16.u32 h, 0x12345", 0x2345},
      {"cvt.s64.s16 d, 0x8000", -0x8000ULL},
      {"cvt.u64.s32 d, -1", ~0ULL},
      {"mov.b64 e, 0x1ffffffff; cvt.s64.s32 d, e", ~0ULL},
      {"cvt.sat.u8.s32 r, 300", 255},
      {"cvt.sat.u32.s32 r, -1", 0},
      {"cvt.rzi.s32.f32 r, -2.9", 0xfffffffe},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rzi.s32.f32 r, 1e20", 0x7fffffff},
      {"cvt.rzi.u32.f32 r, -1.5", 0},
      {"cvt.rzi.s32.f32 r, 0f7FC00000", 0},
      {"cvt.rmi.s64.f64 d, -0.5", ~0ULL},
      {"cvt.rpi.f32.f32 r, -0.5", 0x80000000},
      {"cvt.rzi.f32.f32 r, -1.5", 0xbf800000},
      {"cvt.rmi.f32.f32 r, 0.5", 0},
      {"cvt.rni.f32.f32 r, 0f4B000001", 0x4b000001},
      {"cvt.sat.f32.f32 r, -3.0", 0},
      {"cvt.rn.f32.u32 r, -1", 0x4f800000},
      {"cvt.rz.f32.s32 r, 0x7fffffff", 0x4effffff},
      {"cvt.rn.f32.u64 r, 0x8000008000000001", 0x5f000001},
      {"cvt.rm.f64.s64 d, 0x7fffffffffffffff", 0x43dfffffffffffff},
      {"cvt.rp.f32.f64 r, 0d3FF0000000000001", 0x3f800001},
      {"cvt.rn.f16.f32 h, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 h, 1e9", 0x7bff},
      {"cvt.rn.satfinite.f16.f32 h, -1e9", 0xfbff},
      {"cvt.rn.f16.f32 h, 0f33000001", 1},
      {"cvt.rn.f16.f64 h, 0d3FF0020000000001", 0x3c01},
      {"cvt.f32.f16 r, 0x8001", 0xb3800000},
      {"cvt.f32.f16 r, 0xfc00", 0xff800000},
      {"cvt.rn.bf16.f32 h, 0f3F818000", 0x3f82},
      {"cvt.rn.f16x2.f32 r, 1.0, -2.0", 0x3c00c000},
      {"cvt.rn.relu.bf16x2.f32 r, 1.0, -2.0", 0x3f800000},
      {"cvt.rna.tf32.f32 r, 0f3F801000", 0x3f802000},
      {"cvt.rn.tf32.f32 r, 0f3F801000", 0x3f800000},
  });
}

TEST(Instructions, AcrossTheWarp) {
  check({
      {"shfl.sync.bfly.b32 r, t, 3, 31, -1", 6},
      {"shfl.sync.down.b32 r|p, t, 3, 0x181f, -1; @!p add.u32 r, r, 100", 105},
      {"shfl.sync.up.b32 r, t, 1, 0x1c00, -1", 4},
      {"shfl.sync.up.b32 r, t, 2, 0x1c00, -1", 5},
      {"shfl.sync.idx.b32 r, t, 6, 0x1c1f, -1", 6},
      {"mov.b32 r, t; shfl.sync.up.b32 r, r, 1, 0, -1", 4},
      {"setp.lt.u32 q, t, 3; vote.sync.ballot.b32 r, !q, -1", 0xfffffff8},
      {"setp.lt.u32 q, t, 8; @q vote.sync.all.pred p, q, 0xff", 1},
      {"setp.lt.u32 q, t, 8; vote.sync.uni.pred p, q, -1", 0},
      {"and.b32 s, t, 28; match.any.sync.b32 r, s, -1", 0xf0},
      {"redux.sync.add.u32 r, t, -1", 496},
      {"sub.s32 s, t, 9; redux.sync.min.s32 r, s, -1", 0xfffffff7},
      {"setp.lt.u32 q, t, 7; @!q bra over; activemask.b32 r; over:", 0x7f},
      {"setp.lt.u32 q, t, 7; bar.red.popc.u32 r, 0, q", 7},
      {"mov.u32 r, %lanemask_lt", 31},
      {"and.b32 s, t, 1; list: .branchtargets even, odd; brx.idx s, list; odd: add.u32 r, r, 1; "
       "even: add.u32 r, r, 2",
       3},
      {"{ .reg .b32 r; mov.b32 r, 9; bra in; in: } { bra in; mov.b32 r, 1; in: }", 0},
  });
}

TEST(Instructions, Memory) {
  check({
      {"ld.const.s8 r, [table+4]", 0xffffffff},
      {"ld.global.u64 e, [pointer]; ld.s16 d, [e]", -257ULL},
      {"ld.const.v2.u8 {g, h}, [table+4]", 254},
      {"st.local.v2.u32 [frame+8], {1, t}; cvta.local.u64 e, frame; ld.u64 d, [e+8]", 0x500000001},
      {"mov.u32 s, tile; add.u32 s, s, t; st.shared.u8 [s], t; bar.sync 0; cvta.shared.u64 e, "
       "tile; ld.u32 r, [e+4]",
       0x07060504},
      {"cvta.shared.u64 e, tile; isspacep.shared p, e; isspacep.global q, e; @q mov.b32 r, 2", 1},
      {"mov.u64 e, scratch; ld.param.u16 h, [e]; and.b16 h, h, 0xfff", 256},
      {"atom.global.add.u32 r, [at], 2", 10},
      {"red.global.add.f32 [at], 0.5; ld.global.b32 r, [at]", 0x41800000},
      {"red.add.noftz.f16x2 [at], 0x3c003800; ld.global.b32 r, [at]", 0x50004c00},
      {"atom.global.inc.u32 r, [at], 2", 2},
      {"add.u32 s, t, 1; atom.global.cas.b32 r, [at], t, s", 5},
      {"sub.s32 s, 3, t; red.global.min.s32 [at], s; ld.global.s32 d, [at]", -28ULL},
      {"st.shared.u32 [tile], 0; bar.sync 0; atom.shared.max.u32 s, [tile], t; bar.sync 0; "
       "ld.shared.u32 r, [tile]",
       31},
      {"st.global.u64 [at], -1; mov.u32 s, tile; mad.lo.u32 s, t, 8, s; cp.async.ca.shared.global "
       "[s], [at], 8, 3; cp.async.wait_all; ld.shared.u64 d, [s]",
       0xffffff},
      {"mov.u32 s, tile; mad.lo.u32 s, t, 16, s; cp.async.cg.shared.global [s], [0], 16, !p; "
       "cp.async.wait_all; ld.shared.u64 d, [s]",
       0},
  });
}

// Lane 5 has elements 2 and 3 of row 1.
TEST(Instructions, MatrixFragments) {
  const std::string fill =
      "mov.u32 s, tile; mad.lo.u32 u, t, 4, s; mad.lo.u32 s, t, 16, s; mad.lo.u32 r, t, 0x20002, "
      "0x10000;";
  const std::string stored =
      fill + "st.shared.u32 [u], r; st.shared.u32 [u+128], 7; bar.warp.sync -1;";
  const std::string rows = stored + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [s]";
  const std::string columns = stored + "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r, u}, [s]";
  const std::string back = fill +
                           "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [s], {r}; bar.warp.sync "
                           "-1; ld.shared.u32 r, [u]";
  // A has ones in rows 8 to 15 at k = 2 and 3, and B(k, n) is 4 * n + k / 2 for even k.
  const std::string operands =
      "and.b32 s, t, 3; setp.eq.u32 q, s, 1; selp.b32 s, 0x3c003c00, 0, q; cvt.rn.f16.u32 g, t; "
      "mov.b32 u, {g, 0};";
  const std::string single =
      operands +
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {_, _, _, r}, {0, s}, {u}, {0, 0, 0, 1.0}";
  const std::string half =
      operands +
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {_, r}, {0, s}, {u}, {0, 0x3c00}";
  check({{rows.c_str(), 0x000b000a},
         {columns.c_str(), 0x00190011},
         {back.c_str(), 0x00190011},
         {single.c_str(), 0x41600000},
         {half.c_str(), 0x4a804900}});
}

}  // namespace
}  // namespace tctune::emulator::testing
