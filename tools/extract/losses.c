/* Counts and reports what a copy lacks. */
#include <inttypes.h>

#include "tools/common/output.h"
#include "tools/extract/extract.h"

static const struct {
    const char *what;
    const char *why;
} texts[LOSS_KINDS] = {
    [LOSS_OWNER] = {"owner or group", "that takes root, and a filesystem with owners"},
    [LOSS_MODE] = {"mode", "that takes the file's owner, and a filesystem with modes"},
    [LOSS_TIME] = {"exact time", "the filesystem cannot hold it"},
    [LOSS_XATTRS] = {"ACL or extended attributes",
                     "the filesystem cannot hold them, or only root may set them"},
    [LOSS_LINKS] = {"hard links", "the filesystem cannot hold them"},
    [LOSS_PRIVILEGES] = {"setuid bits or privileged attributes",
                         "they are not copied from another user's store"},
};

int extraction_note_loss(struct extraction *x, enum copy_loss loss, vv_error *err) {
    if (x->is_exact) {
        return vv_fail(err, -EOPNOTSUPP, "would lose its %s: %s", texts[loss].what,
                       texts[loss].why);
    }
    struct losses *const losses = &x->losses[loss];
    if (losses->count == 0) losses->first = kept_walk_path(&x->source);
    if (losses->count == 0 || losses->last_item != x->source.progress.done.items) losses->count++;
    losses->last_item = x->source.progress.done.items;
    return 0;
}

void extraction_report_losses(const struct extraction *x) {
    for (int loss = 0; loss < LOSS_KINDS; loss++) {
        const struct losses *const losses = &x->losses[loss];
        if (losses->count == 1) {
            output_notice("%s lacks its %s: %s", losses->first.text, texts[loss].what,
                          texts[loss].why);
        } else if (losses->count > 1) {
            output_notice("%s and %" PRIu64 " more lack their %s: %s", losses->first.text,
                          losses->count - 1, texts[loss].what, texts[loss].why);
        }
    }
}
