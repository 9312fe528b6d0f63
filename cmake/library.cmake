# libvarve as users get it: shared and static, each showing only what varve.h declares.

set(library_parts varve_lib varve_cluster varve_rpc varve_messages varve_table varve_region
    varve_wal varve_base)
set(library_objects)
foreach(part ${library_parts})
    list(APPEND library_objects $<TARGET_OBJECTS:${part}>)
endforeach()
set(library_needs
    PkgConfig::ZSTD PkgConfig::XXHASH PkgConfig::PROTOBUF_C OpenSSL::SSL OpenSSL::Crypto
    Threads::Threads)

add_library(varve SHARED ${library_objects})
add_dependencies(varve ${library_parts})
target_link_libraries(varve PRIVATE ${library_needs})
set_target_properties(varve PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# An archive of many objects would have to show their names to each other, and so to the program.
set(whole_object ${PROJECT_BINARY_DIR}/varve.o)
add_custom_command(
    OUTPUT ${whole_object}
    COMMAND ${CMAKE_LINKER} -r -o ${whole_object} ${library_objects}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=varve_* ${whole_object}
    DEPENDS ${library_parts}
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(varve_static STATIC ${whole_object})
set_target_properties(varve_static PROPERTIES OUTPUT_NAME varve LINKER_LANGUAGE C)
target_link_libraries(varve_static INTERFACE ${library_needs})

install(TARGETS varve varve_static EXPORT varve INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/varve.h TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/varve)
write_basic_package_version_file(varve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT varve NAMESPACE varve:: FILE varve-targets.cmake DESTINATION ${package_dir})
install(FILES cmake/varve-config.cmake ${PROJECT_BINARY_DIR}/varve-config-version.cmake
    DESTINATION ${package_dir})

# Relative to the file itself, since `cmake --install --prefix` can choose another prefix.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/varve.pc.in varve.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/varve.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
