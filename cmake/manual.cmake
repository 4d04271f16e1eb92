# The man page and the shells' completions, filled in from the flag table as part of the build.
set(fill_sources packaging/manual/fill.c)
set(fill ${PROJECT_BINARY_DIR}/fill_manual)
if(CMAKE_CROSSCOMPILING)
    # It has to run here. These few files need nothing but the C library.
    find_program(REPRISE_HOST_CC NAMES cc gcc clang REQUIRED NO_CMAKE_FIND_ROOT_PATH
                 DOC "A C compiler for the machine that builds")
    list(APPEND fill_sources src/cli/flag_table.c src/cli/flag_value.c src/cli/help.c
         src/backend/device.c src/base/alloc.c src/base/buffer.c src/base/error.c
         src/kernel/codebooks.c)
    file(GLOB_RECURSE headers src/*.h)
    add_custom_command(OUTPUT ${fill}
        COMMAND ${REPRISE_HOST_CC} -std=c11 -D_GNU_SOURCE "-DRP_VERSION=\"${PROJECT_VERSION}\""
                -Isrc ${fill_sources} -lm -o ${fill}
        DEPENDS ${fill_sources} ${headers} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
else()
    add_executable(fill_manual ${fill_sources})
    target_link_libraries(fill_manual PRIVATE rp_cli)
    set(fill fill_manual)
endif()

set(manual_folder ${PROJECT_BINARY_DIR}/manual)
set(manual_files)
foreach(name reprise.1 reprise.bash reprise.zsh reprise.fish)
    set(template ${PROJECT_SOURCE_DIR}/packaging/manual/${name}.in)
    add_custom_command(OUTPUT ${manual_folder}/${name}
        COMMAND ${CMAKE_COMMAND} -E make_directory ${manual_folder}
        COMMAND ${fill} ${template} ${manual_folder}/${name}
        DEPENDS ${fill} ${template} VERBATIM)
    list(APPEND manual_files ${manual_folder}/${name})
endforeach()
add_custom_target(manual ALL DEPENDS ${manual_files})
