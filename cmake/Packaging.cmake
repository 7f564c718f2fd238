# `cmake --install`, find_package(verifyop) and CPack.

include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/verifyop)

# Headers. Those of tensor/ move under verifyop/, where they include each other by name alone.
install(DIRECTORY client/recorder/include/ client/cpp/include/ client/c/include/ DESTINATION include)
file(GLOB tensor_headers CONFIGURE_DEPENDS tensor/*.h)
foreach(header ${tensor_headers})
  file(READ ${header} text)
  string(REPLACE "#include \"tensor/" "#include \"" text "${text}")
  cmake_path(GET header FILENAME name)
  file(WRITE ${PROJECT_BINARY_DIR}/installed-headers/${name} "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/installed-headers/ DESTINATION include/verifyop/tensor)
install(DIRECTORY proto/verifyop DESTINATION share/verifyop/proto)
install(FILES LICENSE client/c/hide_protobuf.map DESTINATION share/verifyop)

# Libraries. The C++ client is static, so its users need its transport's libraries too.
foreach(name tensor recorder client c)
  set_target_properties(verifyop_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS verifyop_tensor verifyop_recorder EXPORT verifyopTargets INCLUDES DESTINATION include)
install(TARGETS verifyop_c EXPORT verifyopTargets LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT verifyopTargets NAMESPACE verifyop:: DESTINATION ${package_dir})
if(gRPC_FOUND)
  set_target_properties(verifyop_proto PROPERTIES EXPORT_NAME proto)
  install(TARGETS verifyop_proto EXPORT verifyopClientTargets ARCHIVE DESTINATION lib)
endif()
install(TARGETS verifyop_client EXPORT verifyopClientTargets ARCHIVE DESTINATION lib)
install(EXPORT verifyopClientTargets NAMESPACE verifyop:: DESTINATION ${package_dir})
get_target_property(client_dependencies verifyop_client LINK_LIBRARIES)
configure_package_config_file(cmake/verifyopConfig.cmake.in verifyopConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(verifyopConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/verifyopConfig.cmake ${PROJECT_BINARY_DIR}/verifyopConfigVersion.cmake
        DESTINATION ${package_dir})

set(programs "")
foreach(program verifyop verifyop-server)
  if(TARGET ${program})
    list(APPEND programs ${program})
  endif()
endforeach()
set(binaries ${programs} verifyop_c)
if(TARGET verifyop_cudnn)
  # NVIDIA's libraries are not bundled.
  install(TARGETS verifyop_cudnn LIBRARY DESTINATION lib/verifyop)
  list(APPEND binaries verifyop_cudnn)
endif()

if(APPLE)
  set(rpath "@loader_path/../lib/verifyop;@loader_path/../lib;@loader_path/verifyop;@loader_path")
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "${rpath}")
else()
  # If CMake were to rewrite an ELF RPATH itself, it would pad the build tree's with empty entries,
  # which load libraries from the current directory. BundleLibraries.cmake shortens it instead.
  set(rpath "$ORIGIN/../lib/verifyop:$ORIGIN/../lib")
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "${rpath}" BUILD_WITH_INSTALL_RPATH ON)
endif()
if(NOT APPLE OR NOT programs)
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(programs)
  install(TARGETS ${programs} RUNTIME DESTINATION bin)
  list(TRANSFORM programs REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE program_files)
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/BundleLibraries.cmake]])
    set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
    verifyop_bundle_libraries([[${program_files}]])")
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME verifyop-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR verifyop)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
