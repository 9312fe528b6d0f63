# shellcheck shell=bash
# Samba serves the mount to smbclient, on the loopback of a network that only they are on.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
PATH=$UNPACKED_DIR/usr/sbin:$PATH
need smbd smbclient ip ss getfattr

port=4450

configure() {
    mkdir samba
    cat >samba/smb.conf <<EOF
[global]
server role = standalone server
netbios name = test
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = $port
disable netbios = yes
load printers = no
disable spoolss = yes
map to guest = bad user
log file = $PWD/samba/log
$(for kind in 'private dir' 'ncalrpc dir' {lock,state,cache,pid}' directory'; do
        echo "$kind = $PWD/samba/${kind% *}"
    done)
[share]
path = $PWD/mnt
guest ok = yes
force user = root
read only = no
store dos attributes = yes
[guests]
path = $PWD/mnt/guests
guest ok = yes
read only = no
EOF
    mkdir -m 755 samba/{private,ncalrpc,lock,state,cache,pid}
    chmod 755 .
}

client() {
    smbclient //127.0.0.1/share --port $port --configfile samba/smb.conf --no-pass -U % -c "$1"
}

# Runs a function beside a server. The server ends with the namespace of processes, whose own /proc
# LeakSanitizer needs.
with_server() {
    unshare --net --pid --mount-proc --fork --kill-child bash -c "source ${0@Q}; start_server; $1"
}

start_server() {
    ip link set lo up
    rm -f samba/pid/*
    smbd --foreground --configfile samba/smb.conf </dev/null &
    until [[ $(ss -Hltn "sport = $port") ]]; do
        kill -0 $! || { cat samba/log && false; }
        sleep 0.05
    done
}

upload() {
    client 'mkdir folder; put big folder/draft; rename folder/draft "folder/Größe 1"'
    client 'put big doomed; del doomed; put small note; setmode note +h'
    client 'lcd sources; mkdir sources; cd sources; recurse; prompt; mput *'
    client 'scopy "folder/Größe 1" copied-by-server'
    # One smbd serves the whole connection, and takes on each request's user.
    client 'put small by-root; tcon guests; put big by-guest; tcon share; del by-root'
}

download() {
    client 'get "FOLDER/größe 1" got; get copied-by-server got-copy; get local got-local'
    client 'lcd fetched; recurse; prompt; mget sources'
    client 'allinfo note' >info
}

use() {
    configure
    copy_sources sources
    head -c 5000000 /dev/urandom >big
    mkdir -m 777 mnt/guests
    echo small | tee small >mnt/local
    with_server upload >transcript 2>&1 || { cat transcript && false; }
}

actors_of() {
    "$VARVE" log "$1" --who | cut -f5,6 --output-delimiter=' ' | sort -u
}

check() {
    same "$(LC_ALL=C ls -m mnt)" "copied-by-server, folder, guests, local, note, sources"
    cmp big 'mnt/folder/Größe 1'
    diff -r sources mnt/sources
    getfattr -n user.DOSATTRIB mnt/note >/dev/null
    same "$(actors_of mnt/guests/by-guest)" "nobody smbd"
    same "$(actors_of mnt/by-root)" "root smbd"
    same "$(actors_of mnt/sources)" "root smbd"

    mkdir fetched
    with_server download >transcript 2>&1 || { cat transcript && false; }
    cmp big got
    cmp big got-copy
    cmp small got-local
    diff -r sources fetched/sources
    grep -q '^attributes: .*H' info
    rm -r fetched got got-copy got-local
}
