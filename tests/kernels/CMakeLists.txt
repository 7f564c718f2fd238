find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME kernels_recorded
  COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider replay_kernels.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(kernels_recorded PROPERTIES ENVIRONMENT
  "VERIFYOP_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/differential")
