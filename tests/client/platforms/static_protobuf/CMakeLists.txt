cmake_minimum_required(VERSION 3.24)
project(static_protobuf CXX)

find_package(verifyop REQUIRED COMPONENTS c)

# OTHER is an unpacked libprotobuf-dev, of another version than gRPC's.
file(GLOB archive ${OTHER}/usr/lib/*/libprotobuf.a)
add_executable(static_protobuf main.cc)
target_include_directories(static_protobuf SYSTEM PRIVATE ${OTHER}/usr/include)
target_link_libraries(static_protobuf PRIVATE ${archive} verifyop::c)
