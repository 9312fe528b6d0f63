/* For programs that are linked with --wrap=NAME: WRAP defines the function that gets the calls of
 * NAME, and REAL is the one that they would have reached. */
#pragma once

#define WRAP(result, name, ...)                                                                    \
    __typeof__(name) real_##name __asm__("__real_" #name);                                         \
    result wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                      \
    result wrap_##name(__VA_ARGS__)

#define REAL(name) real_##name
