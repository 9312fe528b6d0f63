/* The stored formats. An input's first byte chooses one of the specimen's files, and the rest is a
 * recipe for what takes its place. Anything may then fail, but nothing may crash, hang or leak. */
#include "region/catalog/loss_records.h"
#include "tests/fuzz/forgery.h"
#include "tests/fuzz/specimen.h"
#include "tests/fuzz/target.h"
#include "tests/support/test.h"

static struct env *specimen;
static VEC(struct stored_file) files;

static void add_file(struct env *env, struct stored_file file, seed_visitor *add_seed) {
    struct buf seed = {0};
    buf_put_u8(&seed, (uint8_t)files.len);
    forgery_describe(env, file, &seed);
    add_seed(buf_slice(&seed));
    buf_free(&seed);
    VV_ASSERT(VEC_PUSH(&files, file));
}

static void add_kind(struct env *env, enum object_kind kind, seed_visitor *add_seed) {
    object_ids ids = {0};
    assert_ok(object_list_ids(env, kind, &ids, &test_error));
    assert_true(ids.len > 0);
    for (size_t i = 0; i < ids.len; i++)
        add_file(env, (struct stored_file){kind, ids.at[i]}, add_seed);
    VEC_FREE(&ids);
}

static void start_with(enum object_kind kind, seed_visitor *add_seed) {
    specimen = specimen_new();
    struct env *const env = mem_env_clone(specimen);
    assert_ok(specimen_use(env)); /* Or no input would get far. */
    mem_env_free(env);
    add_kind(specimen, kind, add_seed);
}

static void start_log(seed_visitor *add_seed) {
    start_with(OBJECT_LOG, add_seed);
    add_kind(specimen, OBJECT_LOG_LIST, add_seed);
}

static void start_sorted_file(seed_visitor *add_seed) {
    start_with(OBJECT_SORTED, add_seed);
}

static void start_pack(seed_visitor *add_seed) {
    start_with(OBJECT_PACK, add_seed);
    add_kind(specimen, OBJECT_PACK_INDEX, add_seed);
}

static void save_losses(struct env *env) {
    const struct loss loss = {.kind = LOSS_CELLS,
                              .table = 4,
                              .first_row = slice_of_string("a"),
                              .last_row = slice_of_string("d"),
                              .from = MEM_ENV_START_NS,
                              .newest = MEM_ENV_START_NS + 1,
                              .until = MEM_ENV_START_NS + VV_NS_PER_S};
    struct loss_records loss_records = {0};
    assert_ok(loss_records_add(&loss_records, &loss, &test_error));
    assert_ok(loss_records_save(env, &loss_records, &test_error));
    loss_records_free(&loss_records);
}

static void save_erasures(struct env *env) {
    struct buf content = {0};
    buf_put_u64(&content, MEM_ENV_START_NS + VV_NS_PER_S);
    buf_put_varint(&content, 4);
    buf_put_sized(&content, slice_of_string("k"));
    buf_put_varint(&content, 0);
    buf_put_sized(&content, slice_of_string("q"));
    assert_ok(object_save(env, OBJECT_ERASURES, 0, &content, &test_error));
    buf_free(&content);
}

static void start_manifest(seed_visitor *add_seed) {
    start_with(OBJECT_MANIFEST, add_seed);
    add_kind(specimen, OBJECT_ROOT, add_seed);
    add_kind(specimen, OBJECT_RULES, add_seed);
    struct env *const elsewhere = mem_env_new(1);
    save_losses(elsewhere);
    save_erasures(elsewhere);
    add_kind(elsewhere, OBJECT_LOSS_RECORDS, add_seed);
    add_kind(elsewhere, OBJECT_ERASURES, add_seed);
    mem_env_free(elsewhere);
}

static void run(vv_slice input) {
    if (input.len == 0) return;
    struct env *const env = mem_env_clone(specimen);
    forgery_save(env, files.at[input.ptr[0] % files.len], slice_from(input, 1));
    (void)specimen_use(env);
    mem_env_free(env);
}

const struct fuzz_target fuzz_log = {"log", start_log, run};
const struct fuzz_target fuzz_sorted_file = {"sorted_file", start_sorted_file, run};
const struct fuzz_target fuzz_pack = {"pack", start_pack, run};
const struct fuzz_target fuzz_manifest = {"manifest", start_manifest, run};
