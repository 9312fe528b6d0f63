/* The objects of the in-memory Ceph, and the znodes and sessions of the in-memory ZooKeeper.
 * test_contract.c holds them to what the real ones do. */
#include <stdlib.h>

#include "cluster/rados/object_store.h"
#include "tests/cluster/memory/engines.h"

typedef VEC(struct entry *) entry_map; /* By name. */

/* An object, one of its attributes or keys, or a znode. */
struct entry {
    struct buf name;
    struct buf bytes;
    entry_map attributes;
    entry_map keys;
    const struct session *creator; /* The rest is a znode's. */
    bool is_ephemeral;
    uint64_t version;
};

struct session {
    struct buf password;
    int64_t timeout_ns;
    int64_t heard_ns;
    bool has_ended;
};

static entry_map objects;
static entry_map znodes;
static VEC(struct session *) sessions; /* Kept to the end, as znodes and connections name them. */

/* ---- Maps ---- */

static size_t seek(const entry_map *map, vv_slice name) {
    size_t low = 0;
    for (size_t high = map->len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (slice_compare(buf_slice(&map->at[middle]->name), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *find(const entry_map *map, vv_slice name) {
    const size_t i = seek(map, name);
    return i < map->len && slice_equal(buf_slice(&map->at[i]->name), name) ? map->at[i] : NULL;
}

static vv_slice value_of(const entry_map *map, vv_slice name) {
    const struct entry *const e = find(map, name);
    return e ? buf_slice(&e->bytes) : SLICE_EMPTY;
}

static struct entry *find_or_add(entry_map *map, vv_slice name) {
    struct entry *e = find(map, name);
    if (e) return e;
    const size_t i = seek(map, name);
    e = calloc(1, sizeof *e);
    VV_ASSERT(e && VEC_PUSH(map, e));
    memmove(&map->at[i + 1], &map->at[i], (map->len - 1 - i) * sizeof(struct entry *));
    buf_set(&e->name, name);
    return map->at[i] = e;
}

static void free_entry(struct entry *e) {
    buf_free(&e->name);
    buf_free(&e->bytes);
    free(e);
}

static void free_leaves(entry_map *map) {
    for (size_t i = 0; i < map->len; i++) free_entry(map->at[i]);
    VEC_FREE(map);
}

static void erase(entry_map *map, vv_slice name) {
    struct entry *const e = find(map, name);
    if (!e) return;
    const size_t i = seek(map, name);
    memmove(&map->at[i], &map->at[i + 1], (--map->len - i) * sizeof(struct entry *));
    free_leaves(&e->attributes);
    free_leaves(&e->keys);
    free_entry(e);
}

/* Lists the entries that have the prefix, without it, each with its bytes or else their number. */
static void put_list(const entry_map *map, vv_slice prefix, bool with_bytes, struct buf *reply) {
    for (size_t i = seek(map, prefix);
         i < map->len && slice_starts_with(buf_slice(&map->at[i]->name), prefix); i++) {
        const struct entry *const e = map->at[i];
        uint8_t size[sizeof(uint64_t)];
        store_u64(size, e->bytes.len);
        buf_put_sized(reply, slice_from(buf_slice(&e->name), prefix.len));
        buf_put_sized(reply, with_bytes ? buf_slice(&e->bytes) : slice_of(size, sizeof size));
    }
}

/* ---- Ceph ---- */

struct decoded_step {
    enum step_kind kind;
    vv_slice name;
    vv_slice value;
    uint64_t offset;
};

static struct decoded_step get_step(struct cursor *c) {
    struct decoded_step step = {.kind = cursor_u8(c)};
    step.name = cursor_sized(c);
    step.value = cursor_sized(c);
    step.offset = cursor_u64(c);
    return step;
}

static int check_step(const struct entry *object, struct decoded_step step) {
    switch (step.kind) {
    case STEP_CREATE:
        return object ? -EEXIST : 0;
    case STEP_REQUIRE_OBJECT:
    case STEP_REMOVE:
        return object ? 0 : -ENOENT;
    case STEP_REQUIRE_ATTRIBUTE:
        if (!object) return -ENOENT;
        return slice_equal(value_of(&object->attributes, step.name), step.value) ? 0 : -ECANCELED;
    case STEP_REQUIRE_KEY:
        if (!object) return -ENOENT;
        return slice_equal(value_of(&object->keys, step.name), step.value) ? 0 : -ECANCELED;
    case STEP_REQUIRE_ANY_VALUE:
        if (!object) return -ENOENT;
        return find(&object->keys, step.name) ? 0 : -ECANCELED;
    default:
        return 0;
    }
}

static void grow(struct buf *bytes, uint64_t size) {
    if (size <= bytes->len) return;
    const size_t added = size - bytes->len;
    memset(buf_extend(bytes, added), 0, added);
}

static void apply_step(vv_slice name, struct decoded_step step) {
    struct entry *const object = find_or_add(&objects, name);
    switch (step.kind) {
    case STEP_SET_ATTRIBUTE:
        buf_set(&find_or_add(&object->attributes, step.name)->bytes, step.value);
        break;
    case STEP_SET_KEY:
        if (step.value.len == 0)
            erase(&object->keys, step.name);
        else
            buf_set(&find_or_add(&object->keys, step.name)->bytes, step.value);
        break;
    case STEP_WRITE:
        grow(&object->bytes, step.offset + step.value.len);
        (void)slice_copy_to(&(uint8_t *){object->bytes.ptr + step.offset}, step.value);
        break;
    case STEP_REPLACE:
        buf_set(&object->bytes, step.value);
        break;
    case STEP_TRUNCATE:
        grow(&object->bytes, step.offset);
        object->bytes.len = step.offset;
        break;
    case STEP_REMOVE:
        erase(&objects, name);
        break;
    default:
        break;
    }
}

static int run_transaction(vv_slice name, struct cursor steps) {
    int status = 0;
    for (struct cursor c = steps; status == 0 && cursor_more(&c);)
        status = check_step(find(&objects, name), get_step(&c));
    while (status == 0 && cursor_more(&steps)) apply_step(name, get_step(&steps));
    return status;
}

static int serve_object(enum request_kind kind, vv_slice name, struct cursor c, struct buf *reply) {
    if (kind == REQUEST_TRANSACTION) return run_transaction(name, c);
    if (kind == REQUEST_LIST) {
        put_list(&objects, name, false, reply);
        return 0;
    }
    const struct entry *const object = find(&objects, name);
    if (!object) return -ENOENT;
    if (kind == REQUEST_READ) {
        const uint64_t offset = cursor_u64(&c);
        const vv_slice rest =
            slice_from(buf_slice(&object->bytes), VV_MIN(offset, object->bytes.len));
        buf_put(reply, slice_head(rest, cursor_u64(&c)));
        return (int)reply->len;
    }
    const vv_slice key = cursor_sized(&c);
    if (kind == REQUEST_STAT) {
        buf_put_u64(reply, object->bytes.len);
        put_list(&object->attributes, SLICE_EMPTY, true, reply);
    } else if (kind == REQUEST_LIST_KEYS) {
        put_list(&object->keys, key, true, reply);
    } else if (find(&object->keys, key)) {
        buf_put_sized(reply, key);
        buf_put_sized(reply, value_of(&object->keys, key));
    }
    return 0;
}

/* ---- ZooKeeper ---- */

static bool is_owned_by(const struct entry *znode, const struct session *s) {
    return znode && znode->is_ephemeral && znode->creator == s;
}

static void end_session(struct session *s) {
    s->has_ended = true;
    for (size_t i = znodes.len; i-- > 0;)
        if (is_owned_by(znodes.at[i], s)) erase(&znodes, buf_slice(&znodes.at[i]->name));
}

void state_expire_sessions(int64_t steady_ns) {
    for (size_t i = 0; i < sessions.len; i++) {
        struct session *const s = sessions.at[i];
        if (!s->has_ended && steady_ns - s->heard_ns > s->timeout_ns) end_session(s);
    }
}

static bool admits(const struct entry *znode, const struct session *s) {
    return !znode || slice_equal(buf_slice(&znode->creator->password), buf_slice(&s->password));
}

static int create_znode(const struct session *s, vv_slice path, struct cursor c) {
    vv_slice above = path;
    while (above.len > 0 && above.ptr[--above.len] != '/') continue;
    const struct entry *const parent = find(&znodes, above);
    if (above.len > 0 && !parent) return -ENOENT;
    if (!admits(parent, s)) return -EACCES;
    struct entry *znode = find(&znodes, path);
    if (znode) return is_owned_by(znode, s) ? 0 : -EEXIST;
    znode = find_or_add(&znodes, path);
    buf_set(&znode->bytes, cursor_sized(&c));
    znode->is_ephemeral = cursor_u8(&c);
    znode->creator = s;
    return 0;
}

static int serve_znode(const struct session *s, enum request_kind kind, vv_slice path,
                       struct cursor c, int64_t wall_ns, struct buf *reply) {
    if (kind == REQUEST_CREATE) return create_znode(s, path, c);
    struct entry *const znode = find(&znodes, path);
    if (!admits(znode, s)) return -EACCES;
    if (kind == REQUEST_RELEASE) {
        if (is_owned_by(znode, s)) erase(&znodes, path);
        return 0;
    }
    if (!znode) return -ENOENT;
    if (kind == REQUEST_GET) {
        buf_put_u64(reply, znode->version);
        buf_put_u8(reply, is_owned_by(znode, s));
        buf_put(reply, buf_slice(&znode->bytes));
    } else if (kind == REQUEST_SET) {
        const vv_slice text = cursor_sized(&c);
        const uint64_t version = cursor_u64(&c);
        if (version != UINT64_MAX && version != znode->version) return 0;
        buf_set(&znode->bytes, text);
        znode->version++;
        buf_put_u64(reply, (uint64_t)wall_ns);
    } else {
        struct buf prefix = {0};
        buf_put(&prefix, path);
        buf_put_u8(&prefix, '/');
        put_list(&znodes, buf_slice(&prefix), false, reply);
        buf_free(&prefix);
    }
    return 0;
}

int state_serve(enum request_kind kind, vv_slice request, struct session **session,
                struct moment now, struct buf *reply) {
    struct cursor c = cursor_over(request);
    const vv_slice name = cursor_sized(&c);
    if (kind < REQUEST_OPEN_SESSION) return serve_object(kind, name, c, reply);
    if (kind == REQUEST_OPEN_SESSION) {
        *session = calloc(1, sizeof **session);
        VV_ASSERT(*session && VEC_PUSH(&sessions, *session));
        buf_set(&(*session)->password, name);
        (*session)->timeout_ns = (int64_t)cursor_u64(&c) * VV_NS_PER_MS;
    }
    struct session *const s = *session;
    if (!s) return 0; /* A ping has overtaken the opening. */
    if (s->has_ended) return -ENOLCK;
    s->heard_ns = now.steady_ns;
    if (kind == REQUEST_CLOSE_SESSION) end_session(s);
    return kind < REQUEST_CREATE ? 0 : serve_znode(s, kind, name, c, now.wall_ns, reply);
}
