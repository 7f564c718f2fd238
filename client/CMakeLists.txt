add_subdirectory(recorder)
add_subdirectory(cpp)
add_subdirectory(cli)
