# Generates C++ from the .proto files in CMake itself, so that a cross build needs no protoc.
# It reads messages, top-level enums, oneofs and maps with string keys, and stops at anything else.
#
# verifyop/v1/fields.h has, for protoc's classes and for the plain ones alike:
#   VisitFields(message, visit), which calls visit(name, value, std::type_identity<Element>()) for
#     each field, except one with presence that is unset;
#   GetEnumValues(value) and GetEnumName(value).
# The plain classes replace protoc's where there is no protobuf; see client/cpp/http/plain_message.h.

# Sets `out` to the statements of `files`, each without its semicolon. "NAME {" and "}" are statements.
function(_verifyop_split_statements files out)
  set(text "")
  foreach(file IN LISTS files)
    file(READ ${file} file_text)
    string(APPEND text "${file_text}")
  endforeach()
  string(REGEX REPLACE "//[^\n]*|\\[[^]]*\\]" "" text "${text}")
  string(REGEX REPLACE "[ \r\n]+" " " text "${text}")
  string(REPLACE "{" "{;" text "${text}")
  string(REPLACE "}" "};" text "${text}")
  list(TRANSFORM text STRIP)
  list(FILTER text EXCLUDE REGEX "^$|^(syntax|package|import|option|reserved|rpc) ")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# The macros below share the variables of verifyop_generate_messages().

macro(_verifyop_add_field label type name)
  set(element ${type})
  if(element MATCHES "^u?int(32|64)$")
    string(APPEND element _t)
  elseif(element MATCHES "^(string|bytes)$")
    set(element std::string)
  elseif(element MATCHES "^[A-Z]")
    list(APPEND dependencies_${top_message} ${element})
  endif()
  set(stored ${element})
  if("${type}" STREQUAL "bytes")
    set(stored plain::Bytes)
  endif()

  set(condition "")
  if("${label}" MATCHES "^map")
    set(member "VERIFYOP_FIELD(plain::Map<${stored}>, ${name})")
  elseif("${label}" MATCHES "^repeated")
    set(member "VERIFYOP_REPEATED_FIELD(${stored}, ${name})")
  elseif("${label}" MATCHES "^optional" OR oneof OR (element MATCHES "^[A-Z]" AND NOT element IN_LIST enums))
    set(clear_others "")
    if(oneof)
      set(clear_others "clear_${oneof}()")
      string(APPEND oneof_clears " clear_${name}();")
    endif()
    set(member "VERIFYOP_OPTIONAL_FIELD(${stored}, ${name}, ${clear_others})")
    set(condition "if (message.has_${name}()) ")
  else()
    set(member "VERIFYOP_FIELD(${stored}, ${name})")
  endif()
  if("${top_message}::${element}" IN_LIST nested_messages)
    set(element ${top_message}::${element})
  endif()
  string(APPEND class_${top_message} "  ${member}\n")
  string(APPEND members_${message_name} "    visit(\"${name}\", self.${name}_);\n")
  string(APPEND fields_${message_name}
         "  ${condition}visit(\"${name}\", message.${name}(), std::type_identity<${element}>());\n")
endmacro()

macro(_verifyop_end_message)
  list(JOIN messages "::" qualified_name)
  list(APPEND nested_messages ${qualified_name})
  string(APPEND class_${top_message}
         "  static void VisitMembers([[maybe_unused]] auto& self, [[maybe_unused]] const auto& visit) {\n"
         "${members_${message_name}}  }\n};\n")
  string(APPEND reflection
         "void VisitFields([[maybe_unused]] const ${qualified_name}& message, [[maybe_unused]] const auto& visit) {\n"
         "${fields_${message_name}}}\n")
  list(POP_BACK messages)
endmacro()

macro(_verifyop_end_enum)
  string(APPEND plain_enums "enum ${enum} : int {\n${enumerators}};\n"
         "inline constexpr ${enum} ${enum}_MAX = ${last_enumerator};\n")
  string(APPEND reflection
         "inline std::span<const EnumValue> GetEnumValues(${enum}) {\n"
         "  static constexpr EnumValue kValues[] = {\n${enum_values}  };\n  return kValues;\n}\n")
  string(APPEND plain_enum_functions
         "inline std::string_view ${enum}_Name(int value) { return GetEnumName(${enum}(value)); }\n"
         "inline bool ${enum}_IsValid(int value) { return !${enum}_Name(value).empty(); }\n")
  set(enum "")
endmacro()

# Appends the class `name` to `plain_classes`, after the classes of its fields.
macro(_verifyop_append_class name)
  if(DEFINED class_${name} AND NOT has_appended_${name})
    set(has_appended_${name} TRUE)
    foreach(dependency IN LISTS dependencies_${name})
      _verifyop_append_class(${dependency})
    endforeach()
    string(APPEND plain_classes "${class_${name}}")
  endif()
endmacro()

# verifyop_generate_messages(DIRECTORY [PLAIN]) writes DIRECTORY/verifyop/v1/fields.h. With PLAIN,
# that has the plain classes too, and each NAME.pb.h beside it includes it.
function(verifyop_generate_messages directory)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PLAIN" "" "")
  file(GLOB files ${PROJECT_SOURCE_DIR}/proto/verifyop/v1/*.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  _verifyop_split_statements("${files}" statements)
  string(REGEX MATCHALL "enum [A-Za-z0-9]+" enums "${statements}")
  list(TRANSFORM enums REPLACE "^enum " "")

  # An enclosing project may have variables of these names.
  foreach(variable IN ITEMS messages top_messages nested_messages enum oneof reflection includes
                            plain_enums plain_classes plain_enum_functions)
    set(${variable} "")
  endforeach()
  foreach(statement IN LISTS statements)
    if(messages)
      list(GET messages 0 top_message)
      list(JOIN messages "_" message_name)
    endif()
    if(statement MATCHES "^message ([A-Za-z0-9]+) {$")
      list(APPEND messages ${CMAKE_MATCH_1})
      list(GET messages 0 top_message)
      list(APPEND top_messages ${top_message})
      string(APPEND class_${top_message} "class ${CMAKE_MATCH_1} : public plain::Message {\n public:\n")
    elseif(statement MATCHES "^enum ([A-Za-z0-9]+) {$" AND NOT messages)
      set(enum ${CMAKE_MATCH_1})
      set(enumerators "")
      set(enum_values "")
    elseif(statement MATCHES "^oneof ([a-z_0-9]+) {$")
      set(oneof ${CMAKE_MATCH_1})
      set(oneof_clears "")
    elseif(enum AND statement MATCHES "^([A-Z_0-9]+) = ([0-9]+)$")
      set(last_enumerator ${CMAKE_MATCH_1})
      string(APPEND enumerators "  ${statement},\n")
      string(APPEND enum_values "      {${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
    elseif(statement MATCHES "^(repeated |optional |map<string, )?([A-Za-z0-9]+)>? ([a-z_0-9]+) = [0-9]+$")
      _verifyop_add_field("${CMAKE_MATCH_1}" ${CMAKE_MATCH_2} ${CMAKE_MATCH_3})
    elseif(statement STREQUAL "}" AND enum)
      _verifyop_end_enum()
    elseif(statement STREQUAL "}" AND oneof)
      string(APPEND class_${top_message} "  void clear_${oneof}() {${oneof_clears} }\n")
      set(oneof "")
    elseif(statement STREQUAL "}" AND messages)
      _verifyop_end_message()
    elseif(NOT statement MATCHES "^service |^}$")
      message(FATAL_ERROR "GenerateMessages.cmake does not support the statement \"${statement}\"")
    endif()
  endforeach()

  foreach(file IN LISTS files)
    cmake_path(GET file STEM stem)
    if(arg_PLAIN)
      file(CONFIGURE OUTPUT ${directory}/verifyop/v1/${stem}.pb.h CONTENT "#include \"fields.h\"\n")
    else()
      string(APPEND includes "#include \"verifyop/v1/${stem}.pb.h\"\n")
    endif()
  endforeach()
  if(arg_PLAIN)
    set(includes "#include \"client/cpp/http/plain_message.h\"\n")
    foreach(top_message IN LISTS top_messages)
      _verifyop_append_class(${top_message})
    endforeach()
  else()
    set(plain_enums "")
    set(plain_enum_functions "")
  endif()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fields.h.in ${directory}/verifyop/v1/fields.h @ONLY)
endfunction()
