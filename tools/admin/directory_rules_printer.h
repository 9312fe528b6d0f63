/* Shows the policies of directories and the ignore rules in `varve status`. The rules may be NULL.
 */
#pragma once

#include "rpc/framing.h"
#include "tools/common/output.h"

int directory_rules_print(const Wire__DirectoryRules *rules, vv_error *err);

/* Arrays. NULL if there is no memory. */
json_t *directory_policies_as_json(const Wire__DirectoryRules *rules);
json_t *ignored_as_json(const Wire__DirectoryRules *rules);
