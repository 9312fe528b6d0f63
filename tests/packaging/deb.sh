# shellcheck shell=bash
# The package asks for no more than a local mount needs, and what is in it works where it lands.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need cpack dpkg-deb dpkg-shlibdeps file groff

check_dependencies() {
    dpkg-deb --field ./*.deb Pre-Depends Depends Recommends | tee needs
    local package
    for package in fuse3 libfuse3-3 libzstd1 libssl3 libcsv3; do grep -qw $package needs; done
    same "$(sed -En '/rados|ceph|zookeeper|java|jre/p' needs)" ""
}

check_manual() {
    local page title name
    # Each page has to be compressed, and to draw no warning.
    gunzip root/usr/share/man/man?/*
    for page in root/usr/share/man/man?/*; do
        same "$(groff -man -Tutf8 -ww -z -I root/usr/share/man "$page" 2>&1)" ""
    done
    while read -r title; do
        read -r name _ <<<"$title"
        groff -man -Tutf8 -P-cbou "root/usr/share/man/man1/varve-$name.1" >page
        grep -q "varve $title " page
        # shellcheck disable=SC2086 # A title may be two words.
        root/usr/bin/varve $title --help | grep -oE -- '--[a-z-]+' | sort -u >flags
        same "$(grep -oE -- '--[a-z-]+' page | sort -u | comm -23 flags -)" ""
    done < <(root/usr/bin/varve --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z ]*[a-z]\)   *[a-z].*/\1/p')
    [[ $name == table ]] # The last of them.
}

use() {
    cpack --config "$BUILD_DIR/CPackConfig.cmake" -B "$PWD"
    dpkg-deb --extract ./*.deb root
    check_dependencies
    check_manual
    ls root/usr/{lib/systemd/system/varve-mount@.service,share/bash-completion/completions/varve} \
        root/usr/{sbin/fsck.fuse.varve,share/doc/varve/docs/recipes.md,include/varve.h}
    echo kept >mnt/file
    root/usr/bin/varve snapshot create mnt first
    rm mnt/file
}

check() {
    same "$(<mnt/.snapshots/first/file)" kept
    root/usr/sbin/fsck.varve store
}
