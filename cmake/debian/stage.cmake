# CPack runs this on the staged files, for what Debian wants beyond a plain install.

set(root ${CPACK_TEMPORARY_DIRECTORY})
file(COPY ${root}/usr/share/heapd/heapd.conf DESTINATION ${root}/etc/heapd)
file(GLOB pages ${root}/usr/share/man/*/*)
if(NOT pages)
    message(FATAL_ERROR "The package needs its man pages: install scdoc and configure again")
endif()
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
# The builder's umask must not reach the machines that install it.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
