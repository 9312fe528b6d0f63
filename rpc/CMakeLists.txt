pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
set(generated)
foreach(protocol wire calls)
    set(stem ${generated_dir}/rpc/${protocol}.pb-c)
    add_custom_command(
        OUTPUT ${stem}.c ${stem}.h
        COMMAND ${PROTOC_C} --c_out=${generated_dir} rpc/${protocol}.proto
        DEPENDS wire.proto ${protocol}.proto
        WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
        VERBATIM)
    list(APPEND generated ${stem}.c ${stem}.h)
endforeach()
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)

add_library(varve_messages STATIC ${generated})
target_include_directories(varve_messages SYSTEM PUBLIC ${generated_dir})
target_link_libraries(varve_messages PUBLIC PkgConfig::PROTOBUF_C)

set(network tcp.c tls_channel.c)
varve_add_layer(varve_rpc . client WITHOUT ${network})
target_link_libraries(varve_rpc PUBLIC varve_table varve_messages)
if(VARVE_CLUSTER)
    target_sources(varve_rpc PRIVATE ${network})
    target_link_libraries(varve_rpc PUBLIC OpenSSL::SSL)
endif()

# Only daemons serve calls, so this is no part of libvarve.
varve_add_layer(varve_rpc_server server)
target_link_libraries(varve_rpc_server PUBLIC varve_rpc)
