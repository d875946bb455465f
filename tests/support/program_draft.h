#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

// The bookkeeping and the expressions behind random_program().
namespace tctune::testing {

// An axis keeps its index name and its extent through a whole program.
using Axes = std::vector<int>;

struct DraftTensor {
  std::string name;
  Axes axes;
  bool is_float = true;
};

class ProgramDraft {
 public:
  explicit ProgramDraft(uint64_t seed);

  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool chance(int percent) { return below(100) < percent; }
  std::string one_of(std::initializer_list<const char*> words) {
    return words.begin()[below(words.size())];
  }
  Axes shuffled(Axes axes);
  Axes some_of(const Axes& axes);
  std::string float_type();
  std::string integer_type();

  // New axes whose extents multiply to at most `room`, which is then divided by that.
  Axes new_axes(int count, int64_t& room);
  int new_axis(int64_t extent);
  int64_t extent(int axis) const { return extents_[axis]; }
  static std::string index(int axis);

  DraftTensor new_input(const std::string& type, const Axes& axes);
  // Each of these is an element of a new input.
  std::string input(const std::string& type, const Axes& axes);
  // Each of `sliding` is moved by the matching one of `taps`. A padded read comes with its guard.
  std::string window(const std::string& type, const Axes& plain, const Axes& sliding,
                     const Axes& taps);

  std::string element(const DraftTensor& tensor);
  // Expressions over the axes in scope, of new inputs and earlier tensors.
  std::string real(const Axes& scope, int depth);
  std::string integer(const Axes& scope, int depth);
  std::string condition(const Axes& scope, int depth);
  std::string bind(const std::string& value);

  // The statement being drafted starts this axis above zero.
  void start_late(int axis);
  // Ends the statement being drafted. Reduction axes are those that the value happens to use.
  DraftTensor write(const Axes& left, const std::string& assignment, const std::string& value,
                    bool is_float = true);
  void update(const DraftTensor& tensor, const std::string& assignment, const std::string& value);

  const std::map<std::string, int64_t>& sizes() const { return sizes_; }
  // Its outputs are the tensors that nothing reads, and some of the others.
  std::string source();

 private:
  std::string use(int axis);
  std::string size_name(int axis);
  std::string new_size(int64_t value);
  std::string declare(const std::string& type, const std::vector<std::string>& dimensions,
                      const std::vector<std::string>& subscripts);
  std::string odd_read(const std::string& type, const Axes& scope);
  std::string leaf(const Axes& scope, bool is_float);
  static std::string spell(const DraftTensor& tensor);

  std::mt19937_64 random_;
  bool aligned_;
  std::vector<int64_t> extents_;
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> inputs_;
  std::vector<DraftTensor> written_;
  std::set<std::string> read_;
  std::string body_;

  // Of the statement being drafted.
  std::set<int> used_;
  std::set<int> inferable_;      // a read bounds these to their extents
  std::map<int, int64_t> pins_;  // the start of each range that must be stated
  std::vector<std::string> bindings_;
};

}  // namespace tctune::testing
