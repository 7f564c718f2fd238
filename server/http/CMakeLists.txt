find_package(OpenSSL REQUIRED COMPONENTS SSL)
# The header alone: the package's target turns on decompression, which admission cannot account for.
find_path(VERIFYOP_HTTPLIB_HEADERS httplib.h REQUIRED)
verifyop_library(http
  SOURCES failure_routes.cc http_call.cc http_server.cc origin_guard.cc
  DEPS verifyop_rpc OpenSSL::SSL)
target_include_directories(verifyop_http SYSTEM PRIVATE ${VERIFYOP_HTTPLIB_HEADERS})
target_compile_definitions(verifyop_http PRIVATE
  CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES
  CPPHTTPLIB_LISTEN_BACKLOG=1024)
