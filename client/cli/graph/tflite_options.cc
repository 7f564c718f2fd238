#include "client/cli/graph/tflite_options.h"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/tflite_file.h"
#include "flatbuffers/reflection.h"
#include "tflite_bfbs_generated.h"

namespace verifyop::cli {
namespace {

using AttributeMap = std::map<std::string, Attribute>;

const reflection::Schema& GetTfliteSchema() {
  return *reflection::GetSchema(tflite::ModelBinarySchema::data());
}

template <typename T>
std::vector<T> ReadVectorOption(const flatbuffers::VectorOfAny& vector, reflection::BaseType type,
                                T (*get_element)(const flatbuffers::VectorOfAny*,
                                                 reflection::BaseType, size_t)) {
  std::vector<T> values(vector.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = get_element(&vector, type, i);
  return values;
}

absl::StatusOr<Attribute> ReadOption(const flatbuffers::Table& options,
                                     const reflection::Field& field) {
  const reflection::Type& type = *field.type();
  if (type.base_type() == reflection::Vector) {
    const flatbuffers::VectorOfAny* vector = flatbuffers::GetFieldAnyV(options, field);
    if (vector == nullptr) return Attribute();
    if (flatbuffers::IsFloat(type.element()))
      return Attribute(ReadVectorOption(*vector, type.element(), flatbuffers::GetAnyVectorElemF));
    return Attribute(ReadVectorOption(*vector, type.element(), flatbuffers::GetAnyVectorElemI));
  }
  if (flatbuffers::IsFloat(type.base_type()))
    return Attribute(flatbuffers::GetAnyFieldF(options, field));
  const int64_t value = flatbuffers::GetAnyFieldI(options, field);
  if (type.base_type() == reflection::Bool) return Attribute(value != 0);
  if (type.index() < 0) return Attribute(value);
  const reflection::EnumVal* enum_value =
      GetTfliteSchema().enums()->Get(type.index())->values()->LookupByKey(value);
  if (enum_value == nullptr)
    return UnimplementedError("the unknown ", field.name()->string_view(), " ", value);
  return Attribute(enum_value->name()->str());
}

// Returns whether `table` sets a field whose identifier is `first_id` or higher.
bool HasFieldFrom(const flatbuffers::Table& table, size_t first_id) {
  using flatbuffers::voffset_t;
  const size_t slot_count =
      flatbuffers::ReadScalar<voffset_t>(table.GetVTable()) / sizeof(voffset_t);
  // The first two slots hold sizes.
  for (size_t slot = first_id + 2; slot < slot_count; ++slot) {
    if (table.CheckField(static_cast<voffset_t>(slot * sizeof(voffset_t)))) return true;
  }
  return false;
}

// `table` is the member of the union `union_name` that has the number `type`.
absl::Status ReadOptionsTable(const char* union_name, int type, const void* table,
                              AttributeMap& attributes) {
  if (table == nullptr || type == 0) return absl::OkStatus();
  const auto& options = *static_cast<const flatbuffers::Table*>(table);
  const reflection::EnumVal* member =
      GetTfliteSchema().enums()->LookupByKey(union_name)->values()->LookupByKey(type);
  const std::vector<const reflection::Field*> fields = CopyVectorField<const reflection::Field*>(
      member == nullptr
          ? nullptr
          : GetTfliteSchema().objects()->Get(member->union_type()->index())->fields());
  if (HasFieldFrom(options, fields.size()))
    return UnimplementedError("an option that verifyop does not know");
  for (const reflection::Field* field : fields) {
    if (field->deprecated()) continue;
    ABSL_ASSIGN_OR_RETURN(Attribute value, ReadOption(options, *field));
    if (!std::holds_alternative<std::monostate>(value.value))
      attributes[field->name()->str()] = std::move(value);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<AttributeMap> ReadTfliteOptions(const tflite::Operator& op) {
  AttributeMap attributes;
  ABSL_RETURN_IF_ERROR(ReadOptionsTable("verifyop.tflite.BuiltinOptions",
                                        static_cast<int>(op.builtin_options_type()),
                                        op.builtin_options(), attributes));
  ABSL_RETURN_IF_ERROR(ReadOptionsTable("verifyop.tflite.BuiltinOptions2",
                                        static_cast<int>(op.builtin_options_2_type()),
                                        op.builtin_options_2(), attributes));
  return attributes;
}

}  // namespace verifyop::cli
