set(CMAKE_CXX_STANDARD ${VERIFYOP_CLIENT_CXX_STANDARD})

add_library(verifyop_c SHARED case.cc check.cc convert.cc sweep.cc)
add_library(verifyop::c ALIAS verifyop_c)
set_target_properties(verifyop_c PROPERTIES OUTPUT_NAME verifyop SOVERSION 0)
target_include_directories(verifyop_c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_options(verifyop_c PRIVATE ${VERIFYOP_WARNINGS})
target_link_libraries(verifyop_c PRIVATE verifyop_client)

# Test programs hold other copies of protobuf and Abseil, which must never meet ours.
if(APPLE)
  target_link_options(verifyop_c PRIVATE "LINKER:-exported_symbol,_verifyop_*")
else()
  target_link_options(verifyop_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# With a shared gRPC, the linker would export a program's static protobuf to it, and it would crash.
if(gRPC_FOUND AND NOT APPLE)
  set(directory $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/share/verifyop>)
  target_link_options(verifyop_c INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:--version-script=${directory}/hide_protobuf.map>)
endif()
