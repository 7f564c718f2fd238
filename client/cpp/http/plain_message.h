// The members of the message classes that cmake/GenerateMessages.cmake writes for a build without
// protobuf. They have those accessors of protoc's classes that the client uses, so the same code
// builds requests and decodes replies for both transports.

#ifndef VERIFYOP_CLIENT_CPP_HTTP_PLAIN_MESSAGE_H_
#define VERIFYOP_CLIENT_CPP_HTTP_PLAIN_MESSAGE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace verifyop::plain {

struct Message {
  // The JSON of the fields that only a newer server knows, which a sweep's state must keep.
  std::map<std::string, std::string> unknown_fields;
};

// A distinct type, because JSON holds bytes in base64.
struct Bytes : std::string {
  using std::string::operator=;
};

template <typename Value>
using Map = std::map<std::string, Value>;

template <typename Element>
struct Repeated : std::vector<Element> {
  void Add(auto first, auto last) { this->insert(this->end(), first, last); }
  void Assign(auto first, auto last) { this->assign(first, last); }
  void Swap(Repeated* other) { this->swap(*other); }
};

}  // namespace verifyop::plain

// NOLINTBEGIN(bugprone-macro-parentheses)

// A scalar or a map, whose default value means that it is unset.
#define VERIFYOP_FIELD(Type, name)                        \
  Type name##_ = {};                                      \
  const Type& name() const { return name##_; }            \
  Type* mutable_##name() { return &name##_; }             \
  void set_##name(const auto& value) { name##_ = value; } \
  void clear_##name() { name##_ = Type(); }

// A field with presence. For a member of a oneof, `clear_others` clears all the members.
#define VERIFYOP_OPTIONAL_FIELD(Type, name, clear_others)           \
  std::optional<Type> name##_;                                      \
  bool has_##name() const { return name##_.has_value(); }           \
  const Type& name() const {                                        \
    static const Type default_value = {};                           \
    return name##_ ? *name##_ : default_value;                      \
  }                                                                 \
  Type* mutable_##name() {                                          \
    if (name##_) return &*name##_;                                  \
    clear_others;                                                   \
    return &name##_.emplace(Type());                                \
  }                                                                 \
  void set_##name(const auto& value) { *mutable_##name() = value; } \
  void clear_##name() { name##_.reset(); }

#define VERIFYOP_REPEATED_FIELD(Type, name)                            \
  VERIFYOP_FIELD(plain::Repeated<Type>, name)                          \
  const Type& name(int index) const { return name##_.at(index); }      \
  int name##_size() const { return static_cast<int>(name##_.size()); } \
  Type* add_##name() { return &name##_.emplace_back(); }               \
  void add_##name(const auto& value) { name##_.emplace_back(value); }

// NOLINTEND(bugprone-macro-parentheses)

#endif  // VERIFYOP_CLIENT_CPP_HTTP_PLAIN_MESSAGE_H_
