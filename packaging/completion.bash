# shellcheck shell=bash
# Completion for varve. It learns commands, flags and operands from --help, so it needs no upkeep.

# Offers those of the lines on standard input that start with the word, quoted for the shell. Names
# come from users, so they never pass through compgen -W, which would expand them.
_varve_offer() {
    local line quoted
    while IFS= read -r line; do
        printf -v quoted %q "$line"
        if [[ $quoted == "$cur"* ]]; then COMPREPLY+=("$quoted"); fi
    done
}

_varve_titles() {
    "$varve" --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z]\+\( [a-z]\+\)\?\)  .*/\1/p'
}

_varve_mount_options() {
    "$varve" mount --help | sed -n 's/^  \([a-z_]\+=\?\)[^ ]*  .*/\1/p'
    printf '%s\n' allow_other nofail noexec nosuid nodev
}

# Only a mount is asked: opening a store could wait for its lock, or ask for a passphrase.
_varve_list_in_target() {
    local target=${operands[0]-.} top
    top=$(command df --output=target -- "${target/#\~/$HOME}" 2>/dev/null | tail -n +2)
    [[ $top ]] && command ls -- "$top/$1" 2>/dev/null
}

_varve_names() {
    case "${words[1]} ${words[2]}" in
    *' create' | 'run '*) ;; # These take a new name.
    'branch '*) _varve_list_in_target .varve/branches ;;
    *) _varve_list_in_target .snapshots | grep -v '^[0-9-]*T[0-9.-]*Z$' ;;
    esac
}

_varve_complete_mount_option() {
    local before=${cur%"${cur##*,}"}
    cur=${cur##*,}
    _varve_offer < <(_varve_mount_options)
    COMPREPLY=("${COMPREPLY[@]/#/$before}")
    compopt -o nospace 2>/dev/null
}

# The argument is what the help calls the value.
_varve_complete_value() {
    case $1 in
    STORE | DIR | REPLICA) _filedir -d ;;
    TARGET | PATH | DEST | FILE) _filedir ;;
    TIME | FROM | TO) _varve_offer < <(printf '%s\n' now yesterday 10m-ago 1h-ago 1w-ago) ;;
    TABLE) [[ ${words[2]} == create ]] || _varve_offer < <(_varve_list_in_target .tables) ;;
    NAME) _varve_offer < <(_varve_names) ;;
    BRANCH) _varve_offer < <(_varve_list_in_target .varve/branches) ;;
    FORMAT) _varve_offer < <(printf '%s\n' csv tsv jsonl && [[ ${words[2]} == import ]] && echo postgres) ;;
    RUN) _varve_offer <<<last ;;
    USER) _varve_offer < <(compgen -u) ;;
    UNIT) _varve_offer < <(printf '%s\n' s ms us ns excel none) ;;
    ORDER) _varve_offer < <(printf '%s\n' dmy mdy ymd) ;;
    OPT,...) _varve_complete_mount_option ;;
    esac
}

# Prints what the help calls a flag's value, if it takes one.
_varve_value_of() {
    [[ $1 =~ ^--?[a-z-]+$ ]] || return
    sed -n "/^Options:/,/^\$/ { s/^ *$1, --[a-z-]* \([A-Z][^ ]*\).*/\1/p
        s/^ *\(-., \)\?$1 \([A-Z][^ ]*\).*/\2/p }" <<<"$help"
}

# The argument is the number of words in the command's title.
_varve_complete_argument() {
    local help i value='' operands=() names=()
    help=$("$varve" "${words[@]:1:$1}" --help 2>/dev/null) || return
    for ((i = $1 + 1; i < cword; i++)); do
        if [[ $value ]]; then
            value=
        elif [[ ${words[i]} == -* ]]; then
            value=$(_varve_value_of "${words[i]}")
        else
            operands+=("${words[i]}")
        fi
    done
    if [[ $split == true ]]; then value=$(_varve_value_of "$prev"); fi
    if [[ $value ]]; then
        _varve_complete_value "$value"
    elif [[ $cur == -* ]]; then
        _varve_offer < <(sed -n '/^Options:/,/^$/ s/^ *\(-., \)\?\(--[a-z-]*\).*/\2/p' <<<"$help")
    else
        read -ra names < <(sed '1!d; s/ \(--\|\[OPTION\).*//; s/[][]//g' <<<"$help")
        value=${names[$1 + 2 + ${#operands[@]}]-}
        if [[ ! $value && ${names[-1]} == *... ]]; then value=${names[-1]}; fi
        _varve_complete_value "${value%...}"
    fi
}

_varve() {
    local cur prev words cword split varve=${1/#\~/$HOME} actions
    _init_completion -s -n : || return
    if ((cword == 1)); then
        _varve_offer < <(_varve_titles | cut -d ' ' -f 1 | uniq && printf '%s\n' --help --version)
        return
    fi
    [[ ${words[1]} =~ ^[a-z]+$ ]] || return
    actions=$(_varve_titles | sed -n "s/^${words[1]} //p")
    if [[ ! $actions ]]; then
        _varve_complete_argument 1
    elif ((cword == 2)); then
        _varve_offer <<<"$actions"
    else
        _varve_complete_argument 2
    fi
}

complete -F _varve varve
