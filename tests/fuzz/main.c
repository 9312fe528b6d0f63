/* Usage: fuzz --target=NAME [LIBFUZZER-OPTION]... (CORPUS-DIRECTORY | INPUT-FILE)
 * The target's seeds are added to the directory, which is made if it is missing. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/target.h"
#include "tests/support/test.h"

#define TARGET_OPTION "--target=" /* libFuzzer leaves options with two dashes alone. */

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *const targets[] = {
    &fuzz_log,    &fuzz_sorted_file, &fuzz_pack,  &fuzz_manifest, &fuzz_time,
    &fuzz_policy, &fuzz_wire,        &fuzz_calls, &fuzz_shared};

static const struct fuzz_target *target;
static const char *corpus;

static void save_seed(vv_slice seed) {
    static unsigned count;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/seed-%u", corpus, count++);
    FILE *const file = fopen(path, "wb");
    if (!file && errno == ENOTDIR) return; /* One input is being replayed. */
    VV_ASSERT(file && fwrite(seed.ptr, 1, seed.len, file) == seed.len && fclose(file) == 0);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    const size_t prefix = strlen(TARGET_OPTION);
    if (*argc > 2 && strncmp((*argv)[1], TARGET_OPTION, prefix) == 0)
        for (size_t i = 0; i < VV_COUNT(targets); i++)
            if (strcmp((*argv)[1] + prefix, targets[i]->name) == 0) target = targets[i];
    if (!target) {
        (void)fputs("usage: fuzz --target=NAME [OPTION]... CORPUS\ntargets:", stderr);
        for (size_t i = 0; i < VV_COUNT(targets); i++)
            (void)fprintf(stderr, " %s", targets[i]->name);
        (void)fputc('\n', stderr);
        exit(2);
    }
    corpus = (*argv)[*argc - 1];
    VV_ASSERT(mkdir(corpus, 0777) == 0 || errno == EEXIST);
    test_silence_log();
    target->start(save_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run(slice_of(data, size));
    return 0;
}
