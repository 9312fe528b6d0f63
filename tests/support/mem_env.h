/* A back end of base/env/env.h that lives in memory, and can fail and lose power on demand. Given
 * the same seed and the same calls it does the same things. Any thread may call anything.
 *
 * It holds its user to the interface: reading an object that was removed or replaced fails (the
 * latter as damage, which is what the new bytes would look like), and
 * destroying it with a file open aborts. */
#pragma once

#include "base/buf.h"
#include "base/env/env.h"

#define MEM_ENV_START_NS (INT64_C(1700000000) * VV_NS_PER_S) /* The wall clock, at first. */

struct env *mem_env_new(uint64_t seed); /* Never NULL. */
void mem_env_free(struct env *env);

/* cmocka fixtures whose state is a new struct env. */
int mem_env_setup(void **state);
int mem_env_teardown(void **state);

#define MEM_ENV_TEST(test) cmocka_unit_test_setup_teardown(test, mem_env_setup, mem_env_teardown)

/* Another disk with the same objects, all durable, and the same clocks. */
struct env *mem_env_clone(struct env *env);

/* The clocks stand still but for these. */
void mem_env_pass_time(struct env *env, int64_t ns);
void mem_env_sleep(struct env *env, int64_t ns); /* Passes it with the machine suspended. */
void mem_env_step_wall_clock(struct env *env, int64_t ns);

enum mem_fault {
    MEM_FAULT_EIO,
    MEM_FAULT_ENOSPC,      /* Calls that cannot need space give EIO instead. */
    MEM_FAULT_SHORT_WRITE, /* Likewise, and an append leaves a part behind. */
    MEM_FAULT_POWER_CUT,   /* This call, which may be half done, and all later ones fail. */
};

/* Makes the nth I/O call from now fail; the next call is 1. A sync that fails loses some of the
 * bytes that it was to write, for good. */
void mem_env_fail_call(struct env *env, uint64_t nth, enum mem_fault fault);

/* Returns whether the fault has struck. If not, it never will. */
bool mem_env_disarm(struct env *env);

/* The name of the object whose sync a fault made fail, or "". Not while another thread runs. */
const char *mem_env_failed_sync(struct env *env);

/* Calls `action` once, just before the next successful sync or replacement of an object with that
 * suffix returns: a race, on demand. */
void mem_env_once_durable(struct env *env, const char *suffix, void (*action)(void *context),
                          void *context);

uint64_t mem_env_call_count(struct env *env);
uint64_t mem_env_sync_count(struct env *env); /* Of files. */
uint64_t mem_env_bytes_read(struct env *env);

/* Makes every I/O call fail, until one of the two below. Close the store in between. */
void mem_env_halt(struct env *env);

/* Ends a halt as if only the process had died: nothing is lost, and nothing has become durable. */
void mem_env_resume(struct env *env);

enum mem_loss {
    MEM_LOSE_ALL,  /* All that was not synced. */
    MEM_LOSE_SOME, /* Each unsynced write is dropped, kept or torn; each name kept or forgotten. */
};

/* Ends a halt, if there is one, as a power cut. No file may be open. */
void mem_env_reboot(struct env *env, enum mem_loss loss);

/* An object's bytes, for a test to look at or damage while no other thread runs. Shortening them
 * is allowed. NULL if the object is missing. */
struct buf *mem_env_content(struct env *env, const char *name);

/* The name of an object that holds these bytes, even one that only a power cut would bring back;
 * or NULL. Valid until the object goes. */
const char *mem_env_search(struct env *env, vv_slice bytes);

uint64_t mem_env_stored_bytes(struct env *env);

/* The name of the index-th object, oldest first, or NULL. Valid until the object goes. */
const char *mem_env_name(struct env *env, size_t index);
