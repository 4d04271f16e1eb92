# What `cmake --install` installs, as the components program, library and docs. All of it can be
# moved to another prefix afterwards, but for the program's path in the systemd unit.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/manual.cmake)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS reprise)
install(FILES ${manual_folder}/reprise.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${manual_folder}/reprise.bash RENAME reprise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${manual_folder}/reprise.zsh RENAME _reprise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${manual_folder}/reprise.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # Only now is the prefix known, since --prefix can change it.
    string(CONFIGURE [[
        get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
        get_filename_component(program "@CMAKE_INSTALL_BINDIR@/reprise" ABSOLUTE BASE_DIR "${prefix}")
        set(units "${prefix}/lib/systemd/system")
        message(STATUS "Installing: $ENV{DESTDIR}${units}/reprise.service")
        configure_file("@PROJECT_SOURCE_DIR@/packaging/reprise.service.in"
                       "$ENV{DESTDIR}${units}/reprise.service" @ONLY NO_SOURCE_PERMISSIONS)
        list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${units}/reprise.service")
    ]] install_unit @ONLY)
    install(CODE "${install_unit}")
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set_target_properties(reprise_shared PROPERTIES EXPORT_NAME reprise)
set_target_properties(reprise_static PROPERTIES EXPORT_NAME static)
install(TARGETS reprise_shared reprise_static EXPORT reprise
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/reprise.h TYPE INCLUDE)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN library_needs " " private_flags)
configure_file(packaging/reprise.pc.in reprise.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reprise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/reprise)
install(EXPORT reprise NAMESPACE reprise:: FILE reprise-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(reprise-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/reprise-config-version.cmake DESTINATION ${package_folder})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME docs)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs examples include TYPE DOC) # the manual links to the last two
install(FILES packaging/reprise.default DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
