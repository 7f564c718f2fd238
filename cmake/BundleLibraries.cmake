# Runs at install time. Makes the installed tree independent of the environment that built it.

cmake_policy(VERSION 4.4)

# Installs the licence notices of the conda packages in `environment` that own one of `libraries`,
# and of the header-only ones. environments/install.sh collects them in share/licenses.
function(verifyop_install_licenses environment libraries)
  set(destination ${CMAKE_INSTALL_PREFIX}/share/verifyop/licenses)
  list(TRANSFORM libraries REPLACE "^.*/" "")
  list(TRANSFORM libraries REPLACE "[+.]" "[\\0]")
  list(JOIN libraries "|" library_pattern)
  file(GLOB records ${environment}/conda-meta/*.json)
  foreach(record IN LISTS records)
    string(REGEX REPLACE "^.*/(.+)-[^-]+-[^-]+\\.json$" "\\1" package ${record})
    file(READ ${record} metadata)
    if(NOT metadata MATCHES "\"lib/(${library_pattern})\"" AND NOT package MATCHES "^(cli11|nlohmann_json)$")
      continue()
    endif()
    # GCC's runtime packages install their notices themselves.
    string(REGEX MATCHALL "\"share/licenses/[^\"]+" notices "${metadata}")
    list(TRANSFORM notices REPLACE "^\"" "${environment}/")
    file(GLOB collected ${environment}/share/licenses/${package}/*)
    if(NOT notices AND NOT collected)
      message(FATAL_ERROR "${environment}/share/licenses has no notice for the bundled package ${package}")
    endif()
    file(INSTALL ${notices} ${collected} DESTINATION ${destination}/${package} MESSAGE_NEVER)
  endforeach()
endfunction()

# Removes the build machine's directories from the RPATHs. conda-forge's GCC adds its own to each link.
function(verifyop_set_relative_rpaths)
  set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
  file(GLOB binaries ${prefix}/bin/verifyop ${prefix}/bin/verifyop-server ${prefix}/lib/libverifyop.so.*
       ${prefix}/lib/verifyop/libverifyop_cudnn.so)
  foreach(binary IN LISTS binaries)
    cmake_path(GET binary PARENT_PATH directory)
    file(RELATIVE_PATH bundle_directory ${directory} ${prefix}/lib/verifyop)
    file(RPATH_SET FILE ${binary} NEW_RPATH "$ORIGIN/${bundle_directory}")
  endforeach()
endfunction()

# Copies the libraries that `programs` load, other than the system's, to lib/verifyop.
function(verifyop_bundle_libraries programs)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
       POST_EXCLUDE_REGEXES "^/(usr/)?lib(32|64)?/" "^/System/")
  file(INSTALL ${libraries} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/verifyop TYPE SHARED_LIBRARY
       FOLLOW_SYMLINK_CHAIN MESSAGE_NEVER)
  list(TRANSFORM libraries REPLACE "^(.*)/lib/.*$" "\\1" OUTPUT_VARIABLE environments)
  list(REMOVE_DUPLICATES environments)
  foreach(environment IN LISTS environments)
    if(EXISTS ${environment}/conda-meta)
      verifyop_install_licenses(${environment} "${libraries}")
    else()
      message(WARNING "Libraries from ${environment} are bundled without their licence notices")
    endif()
  endforeach()
  if(CMAKE_HOST_LINUX)
    verifyop_set_relative_rpaths()
  endif()
endfunction()
