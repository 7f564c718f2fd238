# ./dev installs PyTorch apart from the rest.
find_program(torch_python NAMES python python3 HINTS ${PROJECT_SOURCE_DIR}/.cache/torch/bin NO_CMAKE_PATH NO_CACHE)
add_test(NAME torch_live
  COMMAND ${torch_python} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(torch_live PROPERTIES ENVIRONMENT
  "VERIFYOP_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/client/python:${PROJECT_SOURCE_DIR}/tests/client/python")
