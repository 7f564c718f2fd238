find_package(libzip CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
verifyop_library(store
  SOURCES case_archive.cc failure_pages.cc failure_store.cc request_case.cc store_directory.cc
  DEPS verifyop_metrics verifyop_proto verifyop_verify absl::time)
target_link_libraries(verifyop_store PRIVATE verifyop_case_report libzip::zip OpenSSL::Crypto)
