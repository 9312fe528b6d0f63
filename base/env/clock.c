#include "base/env/clock.h"

#include <inttypes.h>

#include "base/log.h"

/* A smaller difference is noise, since two clocks are never read at quite the same moment. */
#define SHORTEST_JUMP_NS VV_NS_PER_S

/* A jump forward cannot be taken back: it expires cells, and leaves the store ahead for good. But
 * while a true one is waited out, commits bear times that are too early. So the wait grows with the
 * jump. One that is found on opening has probably lasted already, as when a virtual machine was
 * paused overnight, so only an implausible one is waited out then. */
#define HARMLESS_JUMP_NS (5 * VV_NS_PER_S)
#define PLAUSIBLE_PAUSE_NS (30 * VV_NS_PER_DAY)
#define SHORTEST_WAIT_NS (10 * VV_NS_PER_S)
#define LONGEST_WAIT_NS (10 * VV_NS_PER_MINUTE)
#define JUMP_PER_WAIT 10000

void clock_state_put(struct buf *out, const struct clock_state *state) {
    buf_put_signed(out, state->lower_bound);
    buf_put_signed(out, state->offset);
    buf_put_signed(out, state->offset_since);
    buf_put_signed(out, state->sample.time);
    buf_put_signed(out, state->sample.steady);
    buf_put_u64(out, state->sample.boot);
    buf_put_varint(out, state->jump_count);
    for (uint32_t i = 0; i < state->jump_count; i++) {
        buf_put_signed(out, state->jumps[i].end);
        buf_put_signed(out, state->jumps[i].length);
    }
}

struct clock_state clock_state_get(struct cursor *c) {
    struct clock_state state = {.lower_bound = clock_checked(c, cursor_signed(c))};
    state.offset = clock_checked(c, cursor_signed(c));
    state.offset_since = clock_checked(c, cursor_signed(c));
    state.sample.time = clock_checked(c, cursor_signed(c));
    state.sample.steady = clock_checked(c, cursor_signed(c));
    state.sample.boot = cursor_u64(c);
    state.jump_count = cursor_bounded(c, CLOCK_MAX_JUMPS);
    int64_t without_jumps = state.lower_bound;
    for (uint32_t i = 0; i < state.jump_count; i++) {
        state.jumps[i].end = clock_checked(c, cursor_signed(c));
        state.jumps[i].length = clock_checked(c, cursor_signed(c));
        without_jumps = clock_checked(c, without_jumps - state.jumps[i].length);
    }
    return state;
}

void clock_init(struct clock *c, struct env *env, struct clock_state stored) {
    *c = (struct clock){
        .env = env, .state = stored, .steady_at_lower_bound = env->ops->steady_ns(env)};
    c->boot = env->ops->boot_id(env);
    pthread_mutex_init(&c->mu, NULL);
    /* The system's clock was put right while the store was closed. */
    if (stored.offset > 0 && env->ops->wall_ns(env) >= stored.lower_bound)
        c->state.offset = c->state.offset_since = 0;
}

void clock_destroy(struct clock *c) {
    pthread_mutex_destroy(&c->mu);
}

/* Makes room by adding one jump to the next, so that the times between them look younger, which is
 * safe. It takes the pair for which that matters least beside the age of those times. */
static void merge_jumps(struct clock_state *state) {
    struct jump *const jumps = state->jumps;
    double ages[CLOCK_MAX_JUMPS] = {0}; /* The time seen to pass from each jump to the last. */
    for (size_t i = CLOCK_MAX_JUMPS - 1; i-- > 0;) {
        const double start = (double)(jumps[i + 1].end - jumps[i + 1].length);
        ages[i] = ages[i + 1] + VV_MAX(start - (double)jumps[i].end, 1);
    }
    size_t best = 1;
    for (size_t i = 2; i < CLOCK_MAX_JUMPS - 2; i++)
        if (ages[i - 1] / ages[i + 1] < ages[best - 1] / ages[best + 1]) best = i;
    jumps[best + 1].length += jumps[best].length;
    memmove(jumps + best, jumps + best + 1, (--state->jump_count - best) * sizeof *jumps);
}

/* Fills in all of a sample but its time. It asks how long the machine slept only after a pause that
 * is long enough to hold a jump. */
static struct clock_sample begin_sample(const struct clock *c) {
    const struct clock_sample *const last = &c->state.sample;
    struct clock_sample now = {.steady = c->env->ops->steady_ns(c->env), .boot = last->boot};
    if (!c->has_ticked || now.steady - last->steady >= SHORTEST_JUMP_NS)
        now.boot = c->boot + (uint64_t)(c->env->ops->asleep_ns(c->env) / VV_NS_PER_MS);
    return now;
}

/* Returns whether two samples are from one boot, and then how long the machine slept in between. */
static bool share_a_boot(const struct clock_sample *last, const struct clock_sample *now,
                         int64_t *asleep) {
    const int64_t asleep_ms = (int64_t)(now->boot - last->boot);
    const int64_t slack_ms = SHORTEST_JUMP_NS / VV_NS_PER_MS;
    if (last->time == 0 || asleep_ms < -slack_ms ||
        asleep_ms > (now->steady - last->steady) / VV_NS_PER_MS + slack_ms)
        return false;
    *asleep = VV_MAX(asleep_ms, 0) * VV_NS_PER_MS;
    return true;
}

/* Small steps add up to a jump, or enough of them would age the history. Noise cancels out. */
static void note_sample(struct clock *c, struct clock_sample now) {
    struct clock_state *const state = &c->state;
    const struct clock_sample last = state->sample;
    int64_t asleep = 0;
    const int64_t seen =
        share_a_boot(&last, &now, &asleep) ? VV_MAX(now.steady - last.steady - asleep, 0) : 0;
    const int64_t unseen = last.time > 0 ? now.time - last.time - seen : 0;
    const bool is_small = unseen < SHORTEST_JUMP_NS;
    if (is_small) c->crept_ns = VV_MAX(c->crept_ns + unseen, 0);
    const int64_t length = is_small ? c->crept_ns : unseen;
    if (length >= SHORTEST_JUMP_NS) {
        if (is_small) c->crept_ns = 0;
        if (state->jump_count == CLOCK_MAX_JUMPS) merge_jumps(state);
        state->jumps[state->jump_count++] = (struct jump){now.time, length};
    }
    state->sample = now;
}

static void adjust_offset(struct clock *c, int64_t wall, int64_t expected) {
    struct clock_state *const state = &c->state;
    const int64_t step = wall - expected + state->offset;
    /* A jump forward uses up the offset first: most often it undoes the jump that caused it. The
     * time that the store was closed looks like one too, but is seldom so long. */
    const int64_t longest_closing = VV_MIN(state->offset, CLOCK_LATEST - expected) / 2;
    const int64_t least_jump = c->has_ticked ? SHORTEST_JUMP_NS : longest_closing;
    if (step >= -VV_NS_PER_DAY && (step <= least_jump || state->offset == 0)) return;
    state->offset = VV_MAX(expected - wall, 0);
    if (step < 0) state->offset_since = state->lower_bound;
    if (state->offset == 0) state->offset_since = 0;
}

/* The time to go by, for a clock without an offset: the system's, unless that has only just jumped
 * forward. After a reboot nothing tells a jump from the time that the machine was off. */
static int64_t wait_out_jump(struct clock *c, int64_t wall, int64_t expected,
                             const struct clock_sample *now) {
    const struct clock_sample *const last = &c->state.sample;
    int64_t *const first_seen = &c->state.offset_since;
    int64_t asleep = 0;
    if (share_a_boot(last, now, &asleep)) {
        const int64_t passed = VV_MIN(now->steady - last->steady, CLOCK_LATEST - last->time);
        const int64_t unjumped = VV_MAX(expected, last->time + passed);
        const int64_t jump = wall - unjumped;
        const int64_t wait =
            VV_MIN(VV_MAX(jump / JUMP_PER_WAIT, SHORTEST_WAIT_NS), LONGEST_WAIT_NS);
        if (*first_seen == 0) *first_seen = unjumped;
        if (jump > (c->has_ticked ? HARMLESS_JUMP_NS : PLAUSIBLE_PAUSE_NS) &&
            unjumped - *first_seen < wait)
            return unjumped;
    }
    *first_seen = 0;
    return wall;
}

static bool is_holding_back(const struct clock_state *state) {
    return state->offset == 0 && state->offset_since != 0;
}

int64_t clock_tick(struct clock *c) {
    pthread_mutex_lock(&c->mu);
    const int64_t wall = c->env->ops->wall_ns(c->env);
    struct clock_sample sample = begin_sample(c);
    const int64_t elapsed = sample.steady - c->steady_at_lower_bound;
    const int64_t expected = c->state.lower_bound + elapsed;
    const bool was_holding_back = c->has_ticked && is_holding_back(&c->state);
    adjust_offset(c, wall, expected);
    const int64_t wanted =
        c->state.offset > 0 ? wall + c->state.offset : wait_out_jump(c, wall, expected, &sample);
    c->has_ticked = true;

    /* After a smaller step back, run at half speed until the system's clock catches up. */
    const int64_t slowest = c->state.lower_bound + VV_MAX(elapsed / 2, 1);
    const int64_t now = VV_MAX(wanted, slowest);
    c->state.lower_bound = sample.time = now;
    c->steady_at_lower_bound = sample.steady;
    note_sample(c, sample);
    const bool was_ahead = c->is_ahead;
    c->is_ahead = now - wall > (was_ahead ? 0 : SHORTEST_JUMP_NS);
    const bool has_gone_back = c->is_ahead && !was_ahead;
    const bool has_jumped = is_holding_back(&c->state) && !was_holding_back;
    pthread_mutex_unlock(&c->mu);
    if (has_gone_back)
        vv_log(VV_LOG_WARNING,
               "the system's clock has gone back, so the store's is %" PRId64
               " s ahead of it; if the system's is right, see varve clock rewind",
               (now - wall) / VV_NS_PER_S);
    if (has_jumped)
        vv_log(VV_LOG_WARNING,
               "the system's clock has jumped %" PRId64
               " s forward; the store's will follow only if that lasts",
               (wall - now) / VV_NS_PER_S);
    return now;
}

bool clock_is_holding_back(struct clock *c) {
    const struct clock_state state = clock_save(c);
    return is_holding_back(&state);
}

static struct clock_state tick_and_save(struct clock *c) {
    (void)clock_tick(c);
    return clock_save(c);
}

int64_t clock_aged(struct clock *c, int64_t age) {
    const struct clock_state state = tick_and_save(c);
    int64_t time = state.lower_bound - age;
    for (uint32_t i = state.jump_count; i-- > 0 && time < state.jumps[i].end;)
        time -= state.jumps[i].length;
    return time;
}

int64_t clock_age_of(struct clock *c, int64_t time) {
    const struct clock_state state = tick_and_save(c);
    int64_t age = state.lower_bound - time;
    for (uint32_t i = state.jump_count; i-- > 0 && time < state.jumps[i].end;)
        age -= VV_MIN(state.jumps[i].length, state.jumps[i].end - time);
    return VV_MAX(age, 0);
}

int64_t clock_ago(struct clock *c, int64_t duration) {
    const struct clock_state state = tick_and_save(c);
    const int64_t time = state.lower_bound - duration;
    /* The jump that the offset made up for was a mistake, and not time that passed. It is longer
     * than the offset by any time that the store was closed as the system's clock changed. */
    for (uint32_t i = state.jump_count; i-- > 0 && time < state.jumps[i].end;)
        if (state.jumps[i].end <= state.offset_since &&
            state.jumps[i].length > state.offset - VV_NS_PER_HOUR)
            return time - state.offset;
    return time;
}

int64_t clock_of_system(struct clock *c, int64_t system_ns) {
    const struct clock_state state = tick_and_save(c);
    const bool is_since_step = system_ns >= state.offset_since - state.offset &&
                               system_ns <= state.lower_bound - state.offset;
    return is_since_step ? system_ns + state.offset : system_ns;
}

int64_t clock_lead(struct clock *c) {
    const struct clock_state state = clock_save(c);
    const int64_t lead = state.lower_bound - c->env->ops->wall_ns(c->env);
    return VV_MAX(lead, state.offset);
}

void clock_raise(struct clock *c, int64_t lower_bound) {
    pthread_mutex_lock(&c->mu);
    if (lower_bound > c->state.lower_bound) {
        c->state.lower_bound = lower_bound;
        c->steady_at_lower_bound = c->env->ops->steady_ns(c->env);
    }
    pthread_mutex_unlock(&c->mu);
}

struct clock_state clock_save(struct clock *c) {
    pthread_mutex_lock(&c->mu);
    const struct clock_state state = c->state;
    pthread_mutex_unlock(&c->mu);
    return state;
}
