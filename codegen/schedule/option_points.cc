// Conversion between Options and points, whose names are paths such as "stages.1.tile.0".

#include <fmt/core.h>

#include "codegen/schedule/mapping_space.h"

namespace tctune::codegen {
namespace {

using google::protobuf::FieldDescriptor;

void add_values(const v1::Options& options, const std::string& prefix, Point& point) {
  const google::protobuf::Reflection& reflection = *v1::Options::GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(options, &fields);
  for (const FieldDescriptor* field : fields) {
    const std::string name = prefix + field->name();
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      for (int stage = 0; stage < options.stages_size(); ++stage) {
        add_values(options.stages(stage), fmt::format("{}.{}.", name, stage), point);
      }
    } else if (field->is_repeated()) {
      for (int axis = 0; axis < reflection.FieldSize(options, field); ++axis) {
        point[fmt::format("{}.{}", name, axis)] = reflection.GetRepeatedInt32(options, field, axis);
      }
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
      point[name] = reflection.GetBool(options, field) ? 1 : 0;
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
      point[name] = reflection.GetInt32(options, field);
    } else if (options.schedule() != v1::SCHEDULE_UNSPECIFIED) {
      point[name] = options.schedule();
    }
  }
}

// The entries of a list arrive in order, because no list has more than ten.
void set_value(v1::Options& options, const std::string& path, int value) {
  const google::protobuf::Reflection& reflection = *v1::Options::GetReflection();
  const size_t dot = path.find('.');
  const FieldDescriptor* field = v1::Options::descriptor()->FindFieldByName(path.substr(0, dot));
  if (field == nullptr) throw std::logic_error("no option is named " + path);
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    const int stage = std::stoi(path.substr(dot + 1));
    while (options.stages_size() <= stage) options.add_stages();
    set_value(*options.mutable_stages(stage), path.substr(path.find('.', dot + 1) + 1), value);
  } else if (field->is_repeated()) {
    reflection.AddInt32(&options, field, value);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    reflection.SetBool(&options, field, value != 0);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    reflection.SetInt32(&options, field, value);
  } else {
    reflection.SetEnumValue(&options, field, value);
  }
}

}  // namespace

v1::Options to_options(const Point& point) {
  v1::Options options;
  for (const auto& [path, value] : point) set_value(options, path, static_cast<int>(value));
  return options;
}

Point to_point(const v1::Options& options) {
  Point point;
  add_values(options, "", point);
  return point;
}

}  // namespace tctune::codegen
