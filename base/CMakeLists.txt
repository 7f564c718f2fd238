find_package(absl CONFIG REQUIRED GLOBAL)

add_library(verifyop_base INTERFACE)
target_include_directories(verifyop_base INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(verifyop_base INTERFACE absl::status absl::status_macros absl::statusor absl::str_format absl::strings)

verifyop_library(subprocess SOURCES subprocess.cc DEPS verifyop_base)
