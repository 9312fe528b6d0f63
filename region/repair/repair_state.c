#include "region/repair/repair_state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/env/object.h"
#include "region/repair/inherited_losses.h"

static int record(void *context, const struct finding *finding, vv_error *err) {
    struct repair_state *const state = context;
    return finding->loss ? loss_records_add(&state->loss_records, finding->loss, err) : 0;
}

static int record_and_report(void *context, const struct finding *finding, vv_error *err) {
    struct repair_state *const state = context;
    if (record(state, finding, err) < 0) return vv_error_code(err);
    return state->reporter.visit(state->reporter.context, finding, err);
}

int repair_note(struct repair_state *state, enum object_kind kind, uint64_t id,
                const struct loss *loss, vv_error *err, const char *format, ...) {
    char message[2 * sizeof err->msg];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const struct object_name name = object_name(kind, id);
    const struct finding finding = {name.text, message, loss};
    if (record_and_report(state, &finding, err) < 0) return vv_error_code(err);
    if (!state->tables) return 0;
    return inherited_losses_report(state->tables, &finding,
                                   &(struct reporter){record_and_report, state},
                                   &(struct reporter){record, state}, err);
}

int repair_set_aside(struct repair_state *state, enum object_kind kind, uint64_t id,
                     vv_error *err) {
    if (state->is_dry) return 0;
    struct env *const env = state->file_options.env;
    const struct object_name name = object_name(kind, id);
    char aside[sizeof ASIDE_PREFIX + sizeof "01234567." + sizeof name.text];
    (void)snprintf(aside, sizeof aside, ASIDE_PREFIX "%08" PRIx32 ".%s",
                   (uint32_t)object_new_id(env), name.text);
    const int status = env_copy(env, name.text, env, aside, err);
    if (status < 0) return status == -ENOENT ? 0 : vv_wrap(err, "set %s aside", name.text);
    return env->ops->sync_names(env, err);
}

bool loss_narrow(struct loss *loss, vv_slice from_row, vv_slice end_row) {
    if (slice_compare(loss->last_row, from_row) < 0 || !slice_before_end(loss->first_row, end_row))
        return false;
    if (slice_compare(loss->first_row, from_row) < 0) loss->first_row = from_row;
    if (!slice_before_end(loss->last_row, end_row)) loss->last_row = end_row;
    return true;
}
