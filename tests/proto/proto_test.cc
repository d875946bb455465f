#include <gmock/gmock.h>

#include "proto/digest.h"
#include "proto/error.h"
#include "proto/json.h"
#include "proto/scalar_type.h"
#include "tctune/v1/bundle.pb.h"

namespace tctune {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Digest, MatchesTheStandardVector) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(HalfPrecision, RoundsTiesToEven) {
  EXPECT_EQ(from_float16(to_float16(2049.0F)), 2048.0F);
  EXPECT_EQ(from_float16(to_float16(2051.0F)), 2052.0F);
  EXPECT_EQ(to_float16(1e6F), 0x7c00);
  EXPECT_EQ(from_bfloat16(to_bfloat16(257.0F)), 256.0F);
  EXPECT_EQ(from_bfloat16(to_bfloat16(259.0F)), 260.0F);
}

TEST(Json, ReadsEitherSpellingOfALongInteger) {
  v1::Launch launch;
  parse_json(R"({"args": [{"int64": 5}, {"int64": "6"}]})", "launch", launch);
  EXPECT_EQ(to_compact_json(launch), R"({"args":[{"int64":"5"},{"int64":"6"}]})");
  EXPECT_THAT(to_json(launch), HasSubstr(R"("dynamic_shared_bytes": 0)"));
}

TEST(Json, NamesAnUnknownField) {
  v1::Options options;
  EXPECT_THAT([&] { parse_json(R"({"blok": [32]})", "--options", options); },
              ThrowsMessage<InputError>(HasSubstr("blok")));
}

}  // namespace
}  // namespace tctune
