find_package(Python3 REQUIRED COMPONENTS Interpreter)

# A quick slice of FRAMEWORK's cases. docs/operators.md has the commands for long runs.
function(verifyop_differential_test framework python cases)
  add_test(NAME differential_${framework}
    COMMAND ${python} -B -m ${framework}_cases --cases ${cases}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(differential_${framework} PROPERTIES
    ENVIRONMENT VERIFYOP_BUILD=${PROJECT_BINARY_DIR})
endfunction()

verifyop_differential_test(onnx ${Python3_EXECUTABLE} 600)

# ./dev installs PyTorch apart from the rest.
find_program(torch_python NAMES python python3 HINTS ${PROJECT_SOURCE_DIR}/.cache/torch/bin NO_CMAKE_PATH NO_CACHE)
verifyop_differential_test(torch ${torch_python} 600)

add_test(NAME differential_recorded
  COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider replay.py ggml_cases/sensitivity.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(differential_recorded PROPERTIES ENVIRONMENT VERIFYOP_BUILD=${PROJECT_BINARY_DIR})
