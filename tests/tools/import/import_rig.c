#include "tests/tools/import/import_rig.h"

int import_setup(void **state) {
    cli_setup(state);
    cli_ok(VARVE("init", "store"));
    return 0;
}

const char *import(const char *table, const char *content, const char *flags) {
    text_write("in", content);
    return shell(path_format("varve table import store %s in %s 2>&1", table, flags).text);
}

void assert_not_imported(const char *table, const char *content, const char *flags,
                         const char *words) {
    text_write("in", content);
    assert_script_fails(path_format("varve table import store %s in %s", table, flags).text, words);
}

void assert_script_fails(const char *script, const char *words) {
    assert_one_line(CLI_FAILED, words, SCRIPT(script));
}

const char *cells_of(const char *table) {
    return shell(
        path_format("varve table scan store %s | cut -f 1,2,4 --output-delimiter ' '", table).text);
}

const char *versions_of(const char *table) {
    return shell(
        path_format("varve table scan store %s --versions all | tr '\\t' ' '", table).text);
}
