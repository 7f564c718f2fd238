find_package(CLI11 CONFIG REQUIRED)

add_subdirectory(tensor_files)
add_subdirectory(graph)
add_subdirectory(cases)
add_subdirectory(flags)
add_subdirectory(model)
add_subdirectory(model_sweep)
add_subdirectory(predict)
add_subdirectory(reports)
add_subdirectory(search)
add_subdirectory(sweep)

verifyop_library(check SOURCES check.cc checker.cc private_server.cc session.cc DEPS verifyop_reports verifyop_subprocess)

add_executable(verifyop main.cc)
target_compile_options(verifyop PRIVATE ${VERIFYOP_WARNINGS})
target_link_libraries(verifyop PRIVATE ${VERIFYOP_LOAD_FIRST} verifyop_flags)
