verifyop_library(cases
  SOURCES case_directory.cc case_file.cc case_search.cc single_node_case.cc
  DEPS verifyop_graph verifyop_tensor_files)
