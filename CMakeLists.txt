cmake_minimum_required(VERSION 3.22)
project(varve VERSION 0.1.0 DESCRIPTION "A filesystem that keeps every moment" LANGUAGES C)

include(CTest)
include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/layer.cmake)
include(cmake/system.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto SSL)
include(cmake/cluster.cmake)

foreach(layer base wal region table rpc cluster lib fs fuse tools)
    add_subdirectory(${layer})
endforeach()
include(cmake/library.cmake)
add_subdirectory(packaging)

add_custom_target(product DEPENDS varve_cli varve varve_static varve_manual) # All that is installed.

if(BUILD_TESTING)
    add_subdirectory(tests)
endif()
