# Debian and Ubuntu: apt install cmake g++ pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc
cmake_minimum_required(VERSION 3.18)
project(bodyforest_example CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

get_filename_component(PROTOS ../../protos ABSOLUTE)
set(API bodyforest_protocol/v1/bodyforest)
add_custom_command(
  OUTPUT ${API}.pb.cc ${API}.grpc.pb.cc
  COMMAND ${PROTOC} -I ${PROTOS} --cpp_out=. --grpc_out=. --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${API}.proto
  DEPENDS ${PROTOS}/${API}.proto
)

add_executable(example example.cc ${API}.pb.cc ${API}.grpc.pb.cc)
target_include_directories(example PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(example PRIVATE PkgConfig::GRPC)
