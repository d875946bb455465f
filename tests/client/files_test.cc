#include "tests/support/files.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <numeric>
#include <set>
#include <system_error>
#include <thread>

#include "client/cpp/bundle_folder.h"
#include "client/cpp/json_text.h"
#include "client/cpp/npy.h"
#include "proto/readable_json.h"
#include "tests/client/expect_error.h"

namespace tctune::client {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using tctune::testing::read_file;
using tctune::testing::write_file;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <typename Element>
std::string bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

std::string npy_with_header(const std::string& dictionary, const std::string& data,
                            char version = 1) {
  const std::string length = bytes_of(std::vector<uint32_t>{uint32_t(dictionary.size())});
  return "\x93NUMPY"s + version + '\0' + length.substr(0, version == 1 ? 2 : 4) + dictionary + data;
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                const std::string& fortran = "False", char version = 1) {
  return npy_with_header(
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type, fortran, shape),
      data, version);
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

class FolderTest : public ::testing::Test {
 protected:
  fs::path path(const std::string& name = "") const { return folder_.path() / name; }

 private:
  tctune::testing::TemporaryDirectory folder_;
};

class Npy : public FolderTest {
 protected:
  v1::TensorData read(const std::string& contents, ScalarType type = ScalarType::kFloat32) {
    write_file(path("x.npy"), contents);
    return read_npy(path("x.npy"), "X", type);
  }
};

TEST_F(Npy, ReadsEachVersionAndByteOrder) {
  for (const char version : {1, 2, 3}) {
    const v1::TensorData tensor =
        read(npy("'>i2'", "(2,)", "\x01\x02\x03\x04", "False", version), ScalarType::kInt16);
    EXPECT_EQ(tensor.data(), bytes_of<int16_t>({0x0102, 0x0304}));
    EXPECT_EQ(tensor.dtype(), "int16");
    EXPECT_THAT(tensor.shape(), ElementsAre(2));
  }
}

TEST_F(Npy, ReadsScalarsAndOtherWritersHeaders) {
  const std::string data = bytes_of<float>({2.5});
  EXPECT_THAT(read(npy("'<f4'", "()", data, "True")).shape(), IsEmpty());
  EXPECT_EQ(read(npy_with_header(R"({"shape":(1L,1L),"fortran_order":False,"descr":"=f4"})", data))
                .data(),
            data);
  EXPECT_EQ(read(npy("'|b1'", "(3,)", "\0\1\xff"s), ScalarType::kBool).data(), "\0\1\1"s);
}

TEST_F(Npy, TurnsFortranOrderToRowMajor) {
  std::vector<int32_t> stored(5 * 2 * 3 * 37);
  std::iota(stored.begin(), stored.end(), 0);
  std::vector<int32_t> expected;
  for (int a = 0; a < 5; ++a) {
    for (int b = 0; b < 2; ++b) {
      for (int c = 0; c < 3; ++c) {
        for (int d = 0; d < 37; ++d) expected.push_back(a + 5 * (b + 2 * (c + 3 * d)));
      }
    }
  }
  EXPECT_EQ(
      read(npy("'<i4'", "(5, 2, 3, 37)", bytes_of(stored), "True"), ScalarType::kInt32).data(),
      bytes_of(expected));
}

TEST_F(Npy, CarriesBfloat16AsFloat32) {
  const v1::TensorData tensor =
      read(npy("'<f4'", "(2,)", bytes_of<float>({1.005F, -2})), ScalarType::kBFloat16);
  EXPECT_EQ(tensor.dtype(), "bfloat16");
  EXPECT_EQ(tensor.data(), bytes_of<uint16_t>({0x3f81, 0xc000}));
  write_npy_files({tensor}, path("out"));
  EXPECT_EQ(read_npy(path("out/X.npy"), "X", ScalarType::kFloat32).data(),
            bytes_of<float>({1.0078125F, -2}));
}

TEST_F(Npy, WritesAnAlignedVersionOneFile) {
  write_npy_files({read(npy("'>u2'", "(1,)", "ab"), ScalarType::kUInt16)}, path("out"));
  const std::string dictionary = "{'descr': '<u2', 'fortran_order': False, 'shape': (1,), }";
  EXPECT_EQ(read_file(path("out/X.npy")),
            npy_with_header(fmt::format("{:117}\n", dictionary), "ba"));
}

TEST_F(Npy, ReadsFromAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::string data(300'000, 'x');
  const std::jthread writer([&] {
    write_file(fmt::format("/dev/fd/{}", ends[1]), npy("'|u1'", "(300000,)", data));
    close(ends[1]);
  });
  EXPECT_TRUE(read_npy(fmt::format("/dev/fd/{}", ends[0]), "X", ScalarType::kUInt8).data() == data);
  close(ends[0]);
}

TEST_F(Npy, NamesTheFileTheTensorAndTheCause) {
  const std::string one(4, '\0');
  for (const auto& [contents, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "it is empty"},
           {"1.0,2.0\n", "it is not a .npy file"},
           {"PK\3\4 and so on", "it is a zip archive, such as .npz"},
           {npy("'<f4'", "(1,)", one).substr(0, 20), "it is truncated"},
           {npy("'<f4'", "(2,)", one), "it is truncated: shape (2,) needs 8 bytes"},
           {npy("'<f4'", "(2000000000, 1000)", one), "it is truncated"},
           {npy("'<f4'", "(1,)", one + one), "it is too long"},
           {npy("'<f4'", "(2000000000, 2000000000, 8)", one), "its shape (2000000000, 2"},
           {npy("'<f4'", "(4294967297,)", one), "it has a dimension beyond"},
           {npy("'<f4'", "(0, 3)", ""), "its shape (0, 3) has no elements"},
           {npy("'<f4'", "(-1,)", one), "its header is damaged"},
           {npy("'<f4", "(1,)", one), "it holds elements of type"},
           {npy_with_header("{'descr': '<f4'}", one), "its header is damaged"},
           {npy("'<f4'", "(1,)", one, "False", 4), "it has .npy version 4"},
           {npy("'|O'", "(1,)", one), "it holds pickled Python objects"},
           {npy("[('a', '<f4')]", "(1,)", one), "it holds a structured array"},
           {npy("'<c8'", "(1,)", one + one), "it holds complex numbers"},
           {npy("'<f8'", "(1,)", one + one), "it holds float64, but X is float32"}}) {
    write_file(path("x.npy"), contents);
    EXPECT_BAD_INPUT(read_npy(path("x.npy"), "X", ScalarType::kFloat32),
                     "x.npy (input X): " + cause);
  }
  EXPECT_BAD_INPUT(read_npy(path("gone.npy"), "X", ScalarType::kBool), "(input X): No such file");
  EXPECT_BAD_INPUT(read_npy(path(), "X", ScalarType::kBool), "it is a folder");
}

TEST_F(Npy, KeepsOutputsInsideTheirFolder) {
  v1::TensorData tensor = read(npy("'<f4'", "()", "abcd"));
  tensor.set_name("../Y");
  EXPECT_BAD_INPUT(write_npy_files({tensor}, path("out")), "cannot be a file's name");
  EXPECT_THAT(names_in(path()), ElementsAre("x.npy"));
}

constexpr const char* kManifest = R"({
  "format": 1, "name": "copy", "arch": "sm_90",
  "tensors": [{"name": "Y", "role": "output", "dtype": "float32", "shape": [4], "alignment": 4}],
  "launches": [{"kernel": "copy", "grid": [1, 1, 1], "block": [4, 1, 1],
                "args": [{"tensor": "Y"}, {"int64": 0}, {"float32": 0.1}]}]
})";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

v1::Bundle bundle_with(const std::string& source) {
  v1::Bundle bundle;
  parse_edited_json(kManifest, "the manifest", *bundle.mutable_manifest());
  bundle.set_source(source);
  bundle.set_ptx("ptx of " + source);
  bundle.set_cubin("\0\xff"s + source);
  return bundle;
}

class Bundles : public FolderTest {
 protected:
  v1::Bundle read_with_manifest(const std::string& manifest) {
    write_file(path("manifest.json"), manifest);
    write_file(path("kernel.cu"), "code");
    return read_bundle(path());
  }
};

TEST_F(Bundles, ComeBackAsTheyWereWritten) {
  const v1::Bundle bundle = bundle_with("first");
  write_bundle(bundle, path("a/b/c//"));
  EXPECT_EQ(read_bundle(path("a/b/c")).SerializeAsString(), bundle.SerializeAsString());
  EXPECT_THAT(names_in(path("a/b")), ElementsAre("c"));
  EXPECT_THAT(read_file(path("a/b/c/manifest.json")), HasSubstr(R"("block": [4, 1, 1],)"));
}

TEST_F(Bundles, ReplaceAnEarlierOneAndLeaveOtherFiles) {
  v1::Bundle second = bundle_with("second");
  second.clear_cubin();
  write_bundle(bundle_with("first"), path("alone"));
  write_bundle(second, path("alone"));
  EXPECT_THAT(names_in(path("alone")), ElementsAre("kernel.cu", "kernel.ptx", "manifest.json"));
  EXPECT_EQ(read_bundle(path("alone")).source(), "second");

  write_bundle(bundle_with("first"), path());
  write_bundle(second, path());
  EXPECT_THAT(names_in(path()), ElementsAre("alone", "kernel.cu", "kernel.ptx", "manifest.json"));
  EXPECT_EQ(read_bundle(path()).source(), "second");
}

TEST_F(Bundles, GoThroughALinkToAFolder) {
  fs::create_directory(path("real"));
  fs::create_directory_symlink("real", path("link"));
  write_bundle(bundle_with("code"), path("link"));
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(read_bundle(path("real")).source(), "code");
}

TEST_F(Bundles, NeverReplaceAFileThatIsNotABundles) {
  for (const std::string name : {"kernel.cu", "manifest.json"}) {
    write_file(path(name), "mine");
    EXPECT_BAD_INPUT(write_bundle(bundle_with("code"), path()), name + " is not part of a bundle");
    EXPECT_BAD_INPUT(check_bundle_folder(path(name)), "it is not a folder");
    EXPECT_BAD_INPUT(check_bundle_folder(path(name) / "below"), name + " is not a folder");
    EXPECT_THAT(names_in(path()), ElementsAre(name));
    EXPECT_EQ(read_file(path(name)), "mine");
    fs::remove(path(name));
  }
  EXPECT_BAD_INPUT(check_bundle_folder(""), "empty");
}

TEST_F(Bundles, AreLeftAsTheyWereWhenAWriteFails) {
  write_bundle(bundle_with("first"), path("alone"));
  write_bundle(bundle_with("first"), path());
  v1::Bundle large = bundle_with("second");
  large.set_cubin(std::string(100'000, 'x'));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{50'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  for (const char* folder : {"new", "alone", ""}) {
    EXPECT_ERROR(std::system_error, write_bundle(large, path(folder)), "cannot write kernel.cubin");
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(names_in(path()),
              ElementsAre("alone", "kernel.cu", "kernel.cubin", "kernel.ptx", "manifest.json"));
  EXPECT_EQ(read_bundle(path()).source(), "first");
  EXPECT_EQ(read_bundle(path("alone")).source(), "first");
}

TEST_F(Bundles, MayHaveBeenSavedOnWindowsOrByALaterRelease) {
  std::string edited = replaced(kManifest, "\n", "\r\n\"notes\": {\"by\": [\"me\"]},\r\n");
  edited = "\xef\xbb\xbf" + replaced(edited, "\"int64\": 0", "\"int64\": \"0\"");
  EXPECT_EQ(read_with_manifest(edited).manifest().SerializeAsString(),
            bundle_with("").manifest().SerializeAsString());
}

TEST_F(Bundles, SayWhatIsWrongWithTheirManifest) {
  for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
           {R"(1, "name": "copy")", R"(2, "name": {})", "it has format 2"},
           {R"("format": 1,)", "", "it needs \"format\""},
           {R"("arch": "sm_90",)", R"("arch": "sm_90")", "not valid JSON: parse error at line 3"},
           {R"("name": "copy")", R"("arch": "sm_80")", "\"arch\" is given twice"},
           {"[4, 1, 1]", "[4.5, 1, 1]", "launches[0].block[0] must be a whole number"},
           {"[4]", "[0]", "the shape of Y has a dimension below 1"},
           {"output", "result", "the role of Y is 'result'"},
           {R"("dtype": "float32")", R"("dtype": "real")", "the dtype of Y is 'real'"},
           {R"({"tensor": "Y"})", R"({"tensor": "Z"})", "copy is passed the tensor 'Z'"},
           {"int64", "int16", "an argument of copy is none of"}}) {
    const std::string damaged = replaced(kManifest, from, to);
    EXPECT_BAD_INPUT(read_with_manifest(damaged), "manifest.json: " + cause);
  }
  EXPECT_BAD_INPUT(read_with_manifest(""), "it is empty");
  EXPECT_BAD_INPUT(read_with_manifest(std::string(1000, '[')), "nested too deeply");
}

TEST_F(Bundles, NeedAManifestAndCode) {
  EXPECT_BAD_INPUT(read_bundle(path("gone")), "no such folder");
  EXPECT_BAD_INPUT(read_bundle(path()), "it has no manifest.json");
  write_file(path("manifest.json"), kManifest);
  EXPECT_BAD_INPUT(read_bundle(path()), "needs kernel.cu or kernel.ptx");
}

TEST(EditedJson, TakesShortEnumNamesAndRefusesUnknownOptions) {
  v1::Options options;
  parse_edited_json(R"({"block": 64, /* mine */ "stages": [{"schedule": "tiled"}]})", "", options);
  EXPECT_THAT(options.block(), ElementsAre(64));
  EXPECT_EQ(options.stages(0).schedule(), v1::SCHEDULE_TILED);
  EXPECT_BAD_INPUT(parse_edited_json(R"({"stages": [{"blocks": [1]}]})", "--options", options),
                   "--options: unknown field 'stages[0].blocks'; the fields are grid, block,");
  EXPECT_BAD_INPUT(parse_edited_json(R"({"schedule": 77})", "", options), "one of general,");
  EXPECT_BAD_INPUT(parse_edited_json(R"({"unroll": [1]})", "", options), "a single value");
  for (const char* text : {R"({"unroll": 4,})", R"({"block": [4,]})"}) {
    EXPECT_BAD_INPUT(parse_edited_json(text, "", options), "no comma after the last item");
  }
  EXPECT_BAD_INPUT(parse_edited_json("[]", "", options), "must be an object");
}

TEST(ReadableJson, SortsMapsAndKeepsDefaults) {
  v1::Problem problem;
  for (const char* name : {"N", "B", "M", "K", "A"}) (*problem.mutable_sizes())[name] = 1;
  EXPECT_EQ(to_readable_json(problem), R"({
  "source": "",
  "filename": "",
  "definition": "",
  "constants": {},
  "sizes": {"A": "1", "B": "1", "K": "1", "M": "1", "N": "1"},
  "numerics": "NUMERICS_UNSPECIFIED"
}
)");
}

}  // namespace
}  // namespace tctune::client
