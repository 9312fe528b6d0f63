# Names what is too old, which the compiler's errors would not.

include(CheckSymbolExists)

function(varve_require_symbol symbol header provider)
    check_symbol_exists(${symbol} ${header} HAVE_${symbol})
    if(NOT HAVE_${symbol})
        unset(HAVE_${symbol} CACHE) # Look again after an upgrade.
        message(FATAL_ERROR "varve needs ${provider} or newer: <${header}> has no ${symbol}.")
    endif()
endfunction()

varve_require_symbol(pidfd_open sys/pidfd.h "glibc 2.36")
varve_require_symbol(FUSE_SUPER_MAGIC linux/magic.h "the headers of Linux 5.17")
