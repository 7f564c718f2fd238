find_package(CLI11 CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)

add_executable(verifyop-server
  address.cc flags.cc host.cc listen_guard.cc main.cc public_url.cc security.cc)
target_compile_options(verifyop-server PRIVATE ${VERIFYOP_WARNINGS})
target_compile_definitions(verifyop-server PRIVATE VERIFYOP_VERSION="${PROJECT_VERSION}")
# It runs once, and compiles in half the time unoptimised.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)
# dlopen() finds the GPU module through the RPATH.
set_target_properties(verifyop-server PROPERTIES BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
if(TARGET verifyop_cudnn)
  add_dependencies(verifyop-server verifyop_cudnn)
endif()

# glibc's allocator takes a sixth of a small check, and faults in every large buffer afresh.
option(VERIFYOP_USE_TCMALLOC "Link the server to tcmalloc. Sanitizers need OFF" ${LINUX})
if(VERIFYOP_USE_TCMALLOC)
  find_library(VERIFYOP_TCMALLOC tcmalloc_minimal REQUIRED)
  find_path(VERIFYOP_TCMALLOC_HEADERS gperftools/malloc_extension.h REQUIRED)
  target_include_directories(verifyop-server SYSTEM PRIVATE ${VERIFYOP_TCMALLOC_HEADERS})
  target_link_libraries(verifyop-server PRIVATE ${VERIFYOP_TCMALLOC})
  target_compile_definitions(verifyop-server PRIVATE VERIFYOP_TCMALLOC)
endif()
# After tcmalloc, which must come before the allocator that it replaces.
target_link_libraries(verifyop-server
  PRIVATE ${VERIFYOP_LOAD_FIRST} verifyop_http verifyop_onednn CLI11::CLI11 re2::re2)
