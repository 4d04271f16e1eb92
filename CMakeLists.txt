cmake_minimum_required(VERSION 3.22)
project(reprise VERSION 0.1.0 LANGUAGES C)

option(REPRISE_TESTS "Build the tests" OFF)
option(REPRISE_WERROR "Treat warnings as errors" OFF)
option(REPRISE_LINE_EDITING "Use libedit in `reprise chat`" ON)
option(REPRISE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
set(REPRISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program and both libraries are made of the same objects.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
include(GNUInstallDirs)

# A multiply and an add that the compiler fused on its own would change the bits.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wundef -Wformat=2)
add_compile_definitions(_GNU_SOURCE RP_VERSION="${PROJECT_VERSION}")
if(APPLE)
    add_compile_definitions(_DARWIN_C_SOURCE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    add_compile_options(-fsigned-char) # as everywhere else
endif()
if(REPRISE_WERROR)
    add_compile_options(-Werror)
endif()
if(REPRISE_SANITIZE)
    add_compile_options(-g -fno-omit-frame-pointer -fsanitize=${REPRISE_SANITIZE}
                        -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()
if(REPRISE_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library json-c libcrypto libpcre2-8 libutf8proc libmicrohttpd libcurl
        libjpeg libpng libwebp sndfile libmpg123)
    pkg_check_modules(${library} REQUIRED QUIET IMPORTED_TARGET ${library})
endforeach()

# One library for each folder of src/, linked to the folders and system libraries that follow it.
function(add_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
    add_library(rp_${name} STATIC ${sources})
    target_link_libraries(rp_${name} PUBLIC ${ARGN})
endfunction()

add_layer(base PkgConfig::json-c PkgConfig::libcrypto Threads::Threads m)
target_include_directories(rp_base PUBLIC src)
add_layer(kernel rp_base)
add_layer(backend rp_kernel)
add_layer(format rp_base)
add_layer(text rp_format PkgConfig::libpcre2-8 PkgConfig::libutf8proc)
add_layer(media rp_format PkgConfig::libjpeg PkgConfig::libpng PkgConfig::libwebp PkgConfig::sndfile
    PkgConfig::libmpg123)
add_layer(kv rp_backend)
add_layer(cache rp_kv)
add_layer(model rp_backend rp_format rp_kv)
add_layer(decode rp_text rp_kernel)
add_layer(engine rp_cache rp_model rp_decode rp_media)
add_layer(chat rp_text rp_media)
add_layer(senses rp_engine rp_chat)
add_layer(api rp_senses)
target_include_directories(rp_api PUBLIC include)
add_layer(server rp_senses PkgConfig::libmicrohttpd)
add_layer(cli rp_server PkgConfig::libcurl)

# Only these files may use newer instructions; they run after a check of the CPU.
set(vector_flags)
# Unrolled and then instrumented, each takes many minutes to compile.
if(REPRISE_SANITIZE)
    list(APPEND vector_flags -DRP_NO_UNROLLING)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(RP_AVX2_FLAGS -mavx2 -mfma -mf16c)
    list(APPEND vector_flags ${RP_AVX2_FLAGS})
    # Without these two passes, gcc's kernels are as fast as clang's.
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        list(APPEND vector_flags -fno-tree-pre -fno-schedule-insns2)
    endif()
    set_source_files_properties(src/kernel/x86/avx2.c src/kernel/x86/avx_vnni.c PROPERTIES
        COMPILE_OPTIONS "${vector_flags}")
    set_source_files_properties(src/kernel/x86/avx512.c PROPERTIES COMPILE_OPTIONS
        "${vector_flags};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
    set_source_files_properties(src/kernel/x86/ref_fma.c PROPERTIES COMPILE_OPTIONS "-mfma")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    if(NOT APPLE) # every Mac has more
        list(APPEND vector_flags -march=armv8.2-a+dotprod)
    endif()
    # These two passes move loads so far ahead that the sums spill.
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        list(APPEND vector_flags -fno-tree-pre -fno-schedule-insns -Wno-psabi)
    endif()
    set_source_files_properties(src/kernel/arm/neon.c PROPERTIES COMPILE_OPTIONS "${vector_flags}")
endif()

if(REPRISE_LINE_EDITING)
    pkg_check_modules(libedit REQUIRED QUIET IMPORTED_TARGET libedit)
    target_link_libraries(rp_cli PUBLIC PkgConfig::libedit)
    target_compile_definitions(rp_cli PRIVATE RP_HAVE_LIBEDIT)
endif()
include(cmake/book.cmake)
add_executable(reprise src/cli/main.c)
target_link_libraries(reprise PRIVATE rp_cli)
install(TARGETS reprise)

# libreprise: api/ and the layers below it. Its users see include/ and nothing of src/.
if(NOT REPRISE_FUZZ)
    set(library_layers api senses engine chat decode model cache kv media text format backend kernel
        base)
    list(TRANSFORM library_layers REPLACE "(.+)" "$<TARGET_OBJECTS:rp_\\1>" OUTPUT_VARIABLE objects)
    add_library(reprise_shared SHARED ${objects})
    add_library(reprise_static STATIC ${objects})
    foreach(library reprise_shared reprise_static)
        set_target_properties(${library} PROPERTIES OUTPUT_NAME reprise LINKER_LANGUAGE C)
        target_include_directories(${library} INTERFACE include)
        target_link_libraries(${library} PRIVATE PkgConfig::json-c PkgConfig::libcrypto
            PkgConfig::libpcre2-8 PkgConfig::libutf8proc PkgConfig::libjpeg PkgConfig::libpng
            PkgConfig::libwebp PkgConfig::sndfile PkgConfig::libmpg123 Threads::Threads m)
    endforeach()
    set_target_properties(reprise_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

    file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    configure_file(src/api/reprise.pc.in reprise.pc @ONLY)
    install(TARGETS reprise_shared reprise_static COMPONENT library)
    install(FILES include/reprise.h TYPE INCLUDE COMPONENT library)
    install(FILES ${PROJECT_BINARY_DIR}/reprise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
            COMPONENT library)

    add_executable(example_generate examples/generate.c)
    target_link_libraries(example_generate PRIVATE reprise_shared)
    add_executable(example_context_shift examples/context_shift.c)
    target_link_libraries(example_context_shift PRIVATE reprise_static)
endif()

if(REPRISE_TESTS AND NOT REPRISE_FUZZ)
    add_executable(token_costs benchmarks/token_costs.c)
    target_link_libraries(token_costs PRIVATE rp_chat rp_decode)
    add_executable(mask_costs benchmarks/mask_costs.c)
    target_link_libraries(mask_costs PRIVATE rp_decode)
endif()

if(REPRISE_TESTS OR REPRISE_FUZZ)
    enable_testing()
    add_subdirectory(tests)
endif()
