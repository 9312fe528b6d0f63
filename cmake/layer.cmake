# varve_add_layer(NAME FOLDER... [WITHOUT file...])
#
# Builds the static library NAME from every C file directly in those folders.
function(varve_add_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "WITHOUT")
    list(TRANSFORM arg_UNPARSED_ARGUMENTS APPEND /*.c OUTPUT_VARIABLE patterns)
    file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
    list(REMOVE_ITEM sources ${arg_WITHOUT})
    add_library(${name} STATIC ${sources})
endfunction()
