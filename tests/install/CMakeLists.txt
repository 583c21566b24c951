# A user's project. It asks for no C++ standard, since the package brings that.
cmake_minimum_required(VERSION 3.22)
project(installed CXX)
find_package(cudaring 0.2 REQUIRED)
add_executable(installed installed.cpp)
target_link_libraries(installed cudaring::cudaring)
