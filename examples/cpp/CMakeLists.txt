# cmake -B build -DCMAKE_PREFIX_PATH=THE_UNPACKED_PACKAGE && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(edges C CXX)

find_package(convd REQUIRED)
add_executable(edges edges.cc)
target_link_libraries(edges PRIVATE convd::client)
