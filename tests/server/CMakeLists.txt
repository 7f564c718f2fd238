add_subdirectory(admission)
add_subdirectory(dialects)
add_subdirectory(metrics)
add_subdirectory(verify)
