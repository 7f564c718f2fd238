add_library(verifyop_recorder INTERFACE)
add_library(verifyop::recorder ALIAS verifyop_recorder)
target_include_directories(verifyop_recorder INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(verifyop_recorder INTERFACE verifyop_tensor)
