pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
set(generated)
foreach(protocol wire cluster)
    set(stem ${generated_dir}/region/wire/${protocol}.pb-c)
    add_custom_command(
        OUTPUT ${stem}.c ${stem}.h
        COMMAND ${PROTOC_C} --c_out=${generated_dir} region/wire/${protocol}.proto
        DEPENDS ${protocol}.proto
        WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
        VERBATIM)
    list(APPEND generated ${stem}.c ${stem}.h)
endforeach()
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)

add_library(varve_wire STATIC beacon.c frame.c socket.c stream.c target.c ${generated})
target_include_directories(varve_wire SYSTEM PUBLIC ${generated_dir})
target_link_libraries(varve_wire PUBLIC varve_base PkgConfig::PROTOBUF_C)
if(VARVE_CLUSTER)
    target_sources(varve_wire PRIVATE channel.c tcp.c)
    target_link_libraries(varve_wire PUBLIC OpenSSL::SSL)
endif()
