#include "cluster/regionserver/shared_store.h"

#include "base/clock.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/change_index.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "cluster/rados/env_rados.h"

static struct author *author_of(void *node) {
    return ((struct node *)node)->author;
}

static int read_owners(void *node, ownership_list *out, vv_error *err) {
    return owners_read(author_of(node)->pool, out, err);
}

static int write_owners(void *node, const struct ownership *records, size_t count, vv_error *err) {
    return owners_write(author_of(node), records, count, err);
}

static int take_pen(void *node, vv_error *err) {
    return pen_take(author_of(node), err);
}

static void put_down_pen(void *node) {
    vv_error ignored; /* Others take it in the end. */
    (void)pen_put_down(author_of(node), &ignored);
}

static int publish_seconds(void *node, const time_list *seconds, vv_error *err) {
    return seconds_post(author_of(node), seconds, err);
}

int node_init(struct node *node, struct author *author, uint64_t member, vv_error *err) {
    *node = (struct node){
        .author = author,
        .sharing = {.context = node,
                    .member = member,
                    .read_owners = read_owners,
                    .write_owners = write_owners,
                    .take_pen = take_pen,
                    .put_down_pen = put_down_pen,
                    .publish_seconds = publish_seconds},
        .env = env_rados_new(author, (struct env_rados_options){.log_owner = member}),
    };
    return node->env ? 0 : vv_fail_memory(err);
}

int node_open(struct node *node, const struct varve_options *options, struct embedding how,
              vv_error *err) {
    struct varve_options existing = *options;
    existing.mode = VARVE_OPEN_EXISTING;
    existing.read_only = false;
    how.sharing = &node->sharing;
    uint64_t rewinds = 0;
    if (roster_get_rewinds(node->author->pool, &rewinds, err) < 0) return vv_error_code(err);
    const int status = embedded_open_as(node->env, &existing, &how, &node->db, err);
    if (status == 0) share_clock(node->db->regions)->rewinds = rewinds;
    if (status != -ENOENT) return status;
    return vv_fail(err, status, "it has not been made yet; run 'varve init' again");
}

void node_close(struct node *node) {
    vv_error ignored;
    (void)varve_close(node->db, &ignored);
    if (node->env) node->env->ops->destroy(node->env);
    *node = (struct node){0};
}

int node_check(const struct node *node, struct lease *lease, vv_error *err) {
    if (lease_has_ended(lease))
        return vv_fail(err, -ENOLCK, "this process's lease in ZooKeeper has ended");
    if (author_check(node->author, err) < 0) return vv_error_code(err);
    return share_check_running(node->db->regions, err);
}

int node_find_table(const struct node *node, uint32_t id, struct varve_table **out, vv_error *err) {
    *out = region_set_table(node->db->regions, id);
    return *out ? 0 : vv_fail(err, -EPROTO, "there is no table number %u", id);
}
