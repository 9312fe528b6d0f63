#include "tools/commands.h"

#include "base/macros.h"

#define ADDRESS_OF(name) &(name),

const struct command *const commands[] = {FOR_EACH_COMMAND(ADDRESS_OF)};
const size_t command_count = VV_COUNT(commands);
