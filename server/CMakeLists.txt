add_subdirectory(dialects)
add_subdirectory(judge)
add_subdirectory(verify)
add_subdirectory(diagnose)
