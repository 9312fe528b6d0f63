# `cpack` in the build directory makes the .deb.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The varve project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "filesystem that keeps every moment")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"varve is a FUSE filesystem in which any past time opens as a read-only
directory. It stands on a table store of the Bigtable kind, which is a local
directory, or region servers on ZooKeeper and Ceph.

This package has the command, and libvarve with its header.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
# setfattr turns history off, and libgit2 is loaded for patches and merges of text.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" git2_series "${GIT2_VERSION}")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "attr, libgit2-${git2_series}")
# apt installs what is recommended, but not what is suggested.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion")
if(VARVE_CLUSTER)
    string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS
        ", librados2, libzookeeper-mt2, ceph-common, ceph-mon, ceph-osd, zookeeper")
endif()

set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${CMAKE_CURRENT_LIST_DIR}/postinst ${CMAKE_CURRENT_LIST_DIR}/postrm
    ${CMAKE_CURRENT_LIST_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/compress-manual.cmake)
include(CPack)
