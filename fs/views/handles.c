#include "fs/views/handles.h"

static struct view_handle *handle_of(struct link *link) {
    return VV_CONTAINER(link, struct view_handle, link);
}

void handles_init(struct handles *all) {
    pthread_mutex_init(&all->mu, NULL);
    list_init(&all->open);
}

void handles_destroy(struct handles *all) {
    for (struct link *at = all->open.next, *next; at != &all->open; at = next) {
        next = at->next;
        handles_close(all, handle_of(at));
    }
    pthread_mutex_destroy(&all->mu);
}

struct view_handle *handles_open(struct handles *all, uint64_t id) {
    struct view_handle *const handle = calloc(1, sizeof *handle);
    if (!handle) return NULL;
    handle->id = id;
    pthread_mutex_lock(&all->mu);
    list_append(&all->open, &handle->link);
    pthread_mutex_unlock(&all->mu);
    return handle;
}

void handles_close(struct handles *all, struct view_handle *handle) {
    if (!handle) return;
    pthread_mutex_lock(&all->mu);
    list_remove(&handle->link);
    pthread_mutex_unlock(&all->mu);
    varve_unpin(handle->pin);
    held_times_unref(handle->hold);
    dynamic_node_release(handle->dynamic_node);
    snapshot_listing_free(&handle->snapshots);
    free(handle);
}

/* A dummy handle keeps our position in the list, from the newest back, while others come and go. */
void handles_visit(struct handles *all, handle_visitor *visit, void *context) {
    struct view_handle cursor = {0};
    pthread_mutex_lock(&all->mu);
    list_append(&all->open, &cursor.link);
    for (struct link *older; (older = cursor.link.prev) != &all->open;) {
        const uint64_t id = handle_of(older)->id;
        list_remove(&cursor.link);
        list_append(older, &cursor.link);
        pthread_mutex_unlock(&all->mu);
        if (id != 0) visit(context, id);
        pthread_mutex_lock(&all->mu);
    }
    list_remove(&cursor.link);
    pthread_mutex_unlock(&all->mu);
}
