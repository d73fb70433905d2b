# CPack runs this on the staged files, for what Debian wants beyond a plain install.

set(root ${CPACK_TEMPORARY_DIRECTORY})
file(COPY ${root}/usr/share/heapd/heapd.conf DESTINATION ${root}/etc/heapd)
file(GLOB pages ${root}/usr/share/man/*/*)
if(NOT pages)
    message(FATAL_ERROR "The package needs its man pages: install scdoc and configure again")
endif()
file(MAKE_DIRECTORY ${root}/usr/share/lintian/overrides)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${root}/usr/share/lintian/overrides/heapd)

set(changelog ${root}/usr/share/doc/heapd/changelog)
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${changelog} "heapd (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * CHANGELOG.md, beside this file, lists the changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
execute_process(COMMAND gzip -9n ${pages} ${changelog} COMMAND_ERROR_IS_FATAL ANY)
# The builder's umask must not reach the machines that install it.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
