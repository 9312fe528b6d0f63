# shellcheck shell=bash
# A real Samba with the settings of one recipe, and accounts for Alice and Bob.
# shellcheck source=tests/fuse/programs/samba.sh
source "$SOURCE_DIR/tests/fuse/programs/samba.sh"
PATH=$UNPACKED_DIR/usr/bin:$PATH

password=only-for-this-test

# as USER SHARE COMMANDS
as() {
    smbclient "//127.0.0.1/$2" --port $port --configfile samba/smb.conf -U "$1%$password" -c "$3"
}

# configure_from HEADING
configure_from() {
    configure
    awk -v heading="## $1" '
        /^## / { is_ours = $0 == heading }
        /^```/ { inside = is_ours && $0 == "```ini"; next }
        inside' "$SOURCE_DIR/docs/recipes.md" | sed "s|/srv|$PWD|" >>samba/smb.conf
    for user in alice bob; do
        printf '%s\n' $password{,} | pdbedit --configfile samba/smb.conf -t -a -u $user >/dev/null
    done
}
