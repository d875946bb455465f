#include "server/dashboard/trial_table.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "db/catalog.h"
#include "server/job_views.h"
#include "server/lookup.h"
#include "server/paging.h"

namespace tctune::server {
namespace {

using google::protobuf::FieldDescriptor;

constexpr int kMostTrials = 10'000;
// The most that one cell takes in a message, which is for -1.
constexpr size_t kCellBytes = 10;
constexpr size_t kLongestReason = 300;

std::string first_line(const std::string& reason) {
  size_t end = std::min({reason.find('\n'), reason.size(), kLongestReason});
  while (end > 0 && (reason[end] & 0xc0) == 0x80) --end;  // not inside a UTF-8 character
  return reason.substr(0, end);
}

// A number starts a word, so float32 and sm_90 stay. It takes in its fraction and its exponent.
std::string without_numbers(const std::string& line) {
  const auto is_digit_at = [&](size_t at) {
    return at < line.size() && absl::ascii_isdigit(line[at]);
  };
  const auto is_in_word = [&](size_t at) {
    return absl::ascii_isalnum(line[at]) || line[at] == '_';
  };
  std::string pattern;
  for (size_t at = 0; at < line.size();) {
    const bool starts_word = at == 0 || !is_in_word(at - 1);
    if (!starts_word || !(is_digit_at(at) || (line[at] == '-' && is_digit_at(at + 1)))) {
      pattern += line[at++];
      continue;
    }
    pattern += '#';
    for (++at; at < line.size(); ++at) {
      const bool is_exponent_sign = line[at - 1] == 'e' && (line[at] == '-' || line[at] == '+');
      if (!is_in_word(at) && !((line[at] == '.' || is_exponent_sign) && is_digit_at(at + 1))) break;
    }
  }
  return pattern;
}

// Every field of Options but `stages` is one integer, truth value or enum, or a list of integers.
std::vector<int> value_of(const v1::Options& options, const FieldDescriptor& field) {
  const google::protobuf::Reflection& reflection = *v1::Options::GetReflection();
  if (field.is_repeated()) {
    std::vector<int> numbers(reflection.FieldSize(options, &field));
    for (int i = 0; i < std::ssize(numbers); ++i) {
      numbers[i] = reflection.GetRepeatedInt32(options, &field, i);
    }
    return numbers;
  }
  if (field.enum_type() != nullptr) return {reflection.GetEnumValue(options, &field)};
  if (field.type() == FieldDescriptor::TYPE_BOOL) {
    return {static_cast<int>(reflection.GetBool(options, &field))};
  }
  return {reflection.GetInt32(options, &field)};
}

std::string spell(const std::vector<int>& value, const FieldDescriptor& field) {
  if (field.type() == FieldDescriptor::TYPE_BOOL) return value[0] != 0 ? "true" : "false";
  if (field.enum_type() != nullptr) {
    if (const auto* named = field.enum_type()->FindValueByNumber(value[0])) {
      return absl::AsciiStrToLower(named->name().substr(named->name().find('_') + 1));
    }
  }
  return fmt::to_string(fmt::join(value, "x"));
}

class Table {
 public:
  explicit Table(v1::TabulateTrialsResponse& response) : response_(response) {}

  bool is_full() const {
    return response_.trials_size() * (columns_.size() + 2) * kCellBytes + text_bytes_ >= kPageBytes;
  }

  void add(const v1::Trial& trial) {
    add_options(trial.options(), kAllStages);
    for (int stage = 0; stage < trial.options().stages_size(); ++stage) {
      add_options(trial.options().stages(stage), stage);
    }
    const bool ok = trial.outcome() == v1::OUTCOME_OK;
    response_.add_trials(trial.id());
    response_.add_outcomes(trial.outcome());
    response_.add_times_us(ok ? trial.profile().timing().median_us() : 0);
    if (trial.is_default() && response_.default_trial() == 0) {
      response_.set_default_trial(trial.id());
    }
    if (!ok) add_failure(trial);
  }

  void finish() {
    for (const auto& [place, values] : columns_) {
      write_column(place.first, *v1::Options::descriptor()->FindFieldByNumber(place.second),
                   values);
    }
    auto& failures = *response_.mutable_failures();
    std::stable_sort(failures.pointer_begin(), failures.pointer_end(),
                     [](const v1::FailureGroup* left, const v1::FailureGroup* right) {
                       return left->trials_size() > right->trials_size();
                     });
  }

 private:
  static constexpr int kAllStages = -1;
  // The rows that have each value.
  using Column = std::map<std::vector<int>, std::vector<int>>;

  void add_options(const v1::Options& options, int stage) {
    std::vector<const FieldDescriptor*> fields;
    v1::Options::GetReflection()->ListFields(options, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->number() == v1::Options::kStagesFieldNumber) continue;
      columns_[{stage, field->number()}][value_of(options, *field)].push_back(
          response_.trials_size());
    }
  }

  void add_failure(const v1::Trial& trial) {
    const std::string example = first_line(trial.reason());
    const std::string pattern = without_numbers(example);
    v1::FailureGroup*& group = groups_[{trial.outcome(), pattern}];
    if (group == nullptr) {
      group = response_.add_failures();
      group->set_outcome(trial.outcome());
      group->set_pattern(pattern);
      group->set_example(example);
      text_bytes_ += group->ByteSizeLong();
    }
    group->add_trials(trial.id());
  }

  void write_column(int stage, const FieldDescriptor& field, const Column& values) {
    v1::OptionColumn& column = *response_.add_options();
    column.set_name(stage == kAllStages ? field.name()
                                        : fmt::format("stages[{}].{}", stage, field.name()));
    column.mutable_choices()->Resize(response_.trials_size(), -1);
    for (const auto& [value, rows] : values) {
      for (const int row : rows) column.set_choices(row, column.values_size());
      column.add_values(spell(value, field));
    }
  }

  v1::TabulateTrialsResponse& response_;
  std::map<std::pair<int, int>, Column> columns_;  // by stage and field number
  std::map<std::pair<v1::Outcome, std::string>, v1::FailureGroup*> groups_;
  size_t text_bytes_ = 0;
};

}  // namespace

v1::TabulateTrialsResponse tabulate_trials(Workshop& workshop,
                                           const v1::TabulateTrialsRequest& request) {
  const int size =
      page_size(request.has_page_size(), request.page_size(), kMostTrials, kMostTrials);
  if (!request.has_job() && !request.has_ranking()) {
    throw InputError("the request names neither a ranking nor a job");
  }
  db::Transaction transaction = database_to_read(workshop).read();
  int64_t ranking = request.ranking();
  std::vector<int64_t> ids;
  if (request.has_job()) {
    const int64_t job = job_id(request.job());
    ranking = db::ranking_of_job(transaction, job);
    if (ranking == 0) throw NotFoundError(fmt::format("there is no job {}", job));
    ids = db::comparable_trials_of_job(transaction, job, request.after_trial(), size + 1);
  } else {
    ids = db::trial_ids(transaction, ranking, request.after_trial(), {}, size + 1);
  }

  v1::TabulateTrialsResponse response;
  response.set_ranking(ranking);
  response.set_kind(db::get_ranking(transaction, ranking).kind);
  Table table(response);
  for (const int64_t id : ids) {
    if (response.trials_size() == size || table.is_full()) {
      response.set_more(true);
      break;
    }
    table.add(db::find_trial(transaction, id).value().trial);
  }
  table.finish();
  return response;
}

}  // namespace tctune::server
