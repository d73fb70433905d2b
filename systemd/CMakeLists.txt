# systemd looks in lib/, whatever the library folder is. It finds heapd in /usr/bin or
# /usr/local/bin by itself.
install(DIRECTORY system user DESTINATION lib/systemd)
install(FILES heapd.sysusers DESTINATION lib/sysusers.d RENAME heapd.conf)
# Only the package puts a copy in /etc: an install never overwrites anybody's settings.
install(FILES heapd.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/heapd)
