cmake_minimum_required(VERSION 3.22)
project(reprise VERSION 0.2.0 LANGUAGES C)

option(REPRISE_TESTS "Build the tests" OFF)
option(REPRISE_WERROR "Treat warnings as errors" OFF)
option(REPRISE_LINE_EDITING "Use libedit in `reprise chat`" ON)
option(REPRISE_IMAGES "Read pictures, with libjpeg, libpng and libwebp" ON)
option(REPRISE_SOUND "Read recordings, with libsndfile, libmpg123 and libvorbis" ON)
option(REPRISE_EXTRA_FORMATS "Read MP4, WebM, HEIC and more, with FFmpeg, libheif and libtiff" ON)
option(REPRISE_VALKEY "Use hiredis for --cache-url" ON)
option(REPRISE_FUZZ "Link the tests' libFuzzer targets too (needs clang)" OFF)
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
    add_compile_options(-g1 -fno-omit-frame-pointer -fsanitize=${REPRISE_SANITIZE}
                        -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()
# A broken invariant stops the program (base/assert.h), but never in a build for users.
if(REPRISE_TESTS OR CMAKE_BUILD_TYPE STREQUAL Debug)
    add_compile_definitions(RP_CHECK_INVARIANTS)
endif()

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library json-c libcrypto libpcre2-8 libutf8proc libxxhash libmicrohttpd zlib libzstd)
    pkg_check_modules(${library} REQUIRED QUIET IMPORTED_TARGET ${library})
endforeach()
pkg_check_modules(libcurl REQUIRED QUIET IMPORTED_TARGET libcurl>=7.84)

# One library for each folder of src/, linked to the folders and system libraries that follow it.
function(add_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/tier/valkey\\.c$")
    add_library(rp_${name} STATIC ${sources})
    target_link_libraries(rp_${name} PUBLIC ${ARGN})
    # No fuzzer runs a model, and tracing the branches of its loops would slow the other tests.
    if(REPRISE_FUZZ AND NOT name MATCHES "^(kernel|backend|kv|cache|model|sample|engine|speech)$")
        target_compile_options(rp_${name} PRIVATE -fsanitize=fuzzer-no-link)
    endif()
endfunction()

add_layer(base PkgConfig::json-c PkgConfig::libcrypto Threads::Threads Iconv::Iconv m
          ${CMAKE_DL_LIBS})
target_include_directories(rp_base PUBLIC src)
add_layer(kernel rp_base)
add_layer(format rp_kernel)
add_layer(arch rp_format rp_kernel)
add_layer(backend rp_kernel)
add_layer(tokenizer rp_format PkgConfig::libpcre2-8 PkgConfig::libutf8proc)
add_layer(jinja rp_base PkgConfig::libutf8proc)
add_layer(media rp_arch)
add_layer(kv rp_backend)
add_layer(tier rp_base PkgConfig::libxxhash)
add_layer(cache rp_kv)
add_layer(model rp_media rp_backend rp_kv PkgConfig::libxxhash)
add_layer(sample rp_tokenizer rp_kernel)
add_layer(grammar rp_sample)
add_layer(engine rp_cache rp_tier rp_model rp_grammar rp_media)
add_layer(chat rp_tokenizer rp_jinja rp_media)
add_layer(speech rp_engine)
add_layer(service rp_speech rp_chat)
add_layer(api rp_service)
target_include_directories(rp_api PUBLIC include)
add_layer(server rp_service PkgConfig::libmicrohttpd PkgConfig::zlib PkgConfig::libzstd)
add_layer(terminal rp_base)
add_layer(hub rp_speech rp_terminal PkgConfig::libcurl)
add_layer(cli rp_server rp_hub)
add_layer(tools rp_cli PkgConfig::libcurl)

# With REPRISE_<part> off, the layer's SOURCES are left out, and its RP_WITH_<part> is 0 instead of 1.
# The libraries after NEEDS are linked. Those after LOADS are loaded at run time, so the build takes
# only their headers.
function(add_optional_part part layer)
    cmake_parse_arguments(PARSE_ARGV 2 its "" "" "SOURCES;NEEDS;LOADS")
    target_compile_definitions(rp_${layer} PRIVATE RP_WITH_${part}=$<BOOL:${REPRISE_${part}}>)
    if(REPRISE_${part})
        foreach(library ${its_NEEDS})
            pkg_check_modules(${library} REQUIRED QUIET IMPORTED_TARGET ${library})
            target_link_libraries(rp_${layer} PUBLIC PkgConfig::${library})
        endforeach()
        if(its_LOADS)
            pkg_check_modules(${part} REQUIRED QUIET ${its_LOADS})
            target_include_directories(rp_${layer} SYSTEM PRIVATE ${${part}_INCLUDE_DIRS})
        endif()
    else()
        list(TRANSFORM its_SOURCES PREPEND src/${layer}/)
        set_source_files_properties(${its_SOURCES} PROPERTIES HEADER_FILE_ONLY ON)
    endif()
endfunction()

add_optional_part(IMAGES media SOURCES image_jpeg.c image_png.c image_webp.c png_text.c
                  NEEDS libjpeg libpng libwebp zlib)
add_optional_part(SOUND media SOURCES sound_sndfile.c sound_mp3.c sound_ogg.c sound_vorbis.c
                  NEEDS sndfile libmpg123 ogg vorbisfile)
add_optional_part(EXTRA_FORMATS media
                  SOURCES ffmpeg.c heic_holes.c image_ffmpeg.c image_heif.c image_tiff.c
                          sound_containers.c sound_ffmpeg.c
                  LOADS libavformat>=59.27 libavcodec libavutil libheif>=1.15 libtiff-4>=4.5)

# Tracing these loops over pixels and samples would teach a fuzzer little, and slow the tests.
if(REPRISE_FUZZ)
    set_source_files_properties(src/media/mel.c src/media/resample.c src/media/resize.c
        src/media/spectrum.c
        PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

# Only these files may use newer instructions; they run after a check of the CPU.
set(vector_flags)
# Unrolled and then instrumented, each takes many minutes to compile.
if(REPRISE_SANITIZE)
    list(APPEND vector_flags -DRP_NO_UNROLLING)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(RP_AVX2_FLAGS -mavx2 -mfma -mf16c)
    list(APPEND vector_flags ${RP_AVX2_FLAGS})
    # Without these passes, gcc's kernels are as fast as clang's.
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        list(APPEND vector_flags -fno-tree-pre -fno-schedule-insns2 -fno-tree-slp-vectorize)
    endif()
    set_source_files_properties(src/kernel/x86/avx2.c src/kernel/x86/zen2.c
        src/kernel/x86/avx_vnni.c PROPERTIES COMPILE_OPTIONS "${vector_flags}")
    set_source_files_properties(src/kernel/x86/avx512.c src/kernel/x86/amx.c PROPERTIES
        COMPILE_OPTIONS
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
# Only the program links it, so the library needs no hiredis.
if(REPRISE_VALKEY)
    pkg_check_modules(hiredis REQUIRED QUIET IMPORTED_TARGET hiredis)
    add_library(rp_valkey STATIC src/tier/valkey.c)
    target_link_libraries(rp_valkey PUBLIC rp_tier PkgConfig::hiredis)
    target_link_libraries(rp_cli PUBLIC rp_valkey)
    target_compile_definitions(rp_cli PRIVATE RP_HAVE_VALKEY)
endif()
include(cmake/c_array.cmake)
include(cmake/book.cmake)
include(cmake/page.cmake)
include(cmake/opencl.cmake)
add_executable(reprise src/main.c)
target_link_libraries(reprise PRIVATE rp_tools)

# libreprise: api/ and the layers below it. Its users see include/ and nothing of src/.
set(library_layers api service speech engine chat grammar sample model cache tier kv media
    jinja tokenizer backend arch format kernel base)
list(TRANSFORM library_layers REPLACE "(.+)" "$<TARGET_OBJECTS:rp_\\1>" OUTPUT_VARIABLE objects)
add_library(reprise_shared SHARED ${objects})
add_library(reprise_static STATIC ${objects})
# As plain flags, so that a user of the shared library needs no other development package.
set(library_needs)
foreach(layer ${library_layers})
    get_target_property(needs rp_${layer} LINK_LIBRARIES)
    list(FILTER needs INCLUDE REGEX "^PkgConfig::")
    list(TRANSFORM needs REPLACE "^PkgConfig::" "")
    foreach(need ${needs})
        list(APPEND library_needs ${${need}_LDFLAGS})
    endforeach()
endforeach()
foreach(folder ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
    list(REMOVE_ITEM library_needs -L${folder} -L${folder}/)
endforeach()
list(APPEND library_needs -pthread -lm)
if(CMAKE_DL_LIBS)
    list(APPEND library_needs -l${CMAKE_DL_LIBS})
endif()
if(NOT Iconv_IS_BUILT_IN)
    list(APPEND library_needs -liconv)
endif()
list(REMOVE_DUPLICATES library_needs)
foreach(library reprise_shared reprise_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME reprise LINKER_LANGUAGE C)
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${library_needs})
endforeach()
set_target_properties(reprise_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
if(NOT APPLE) # or the linker exports its _end and _edata, since a library that we need does
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: reprise_*; local: *; };\n")
    target_link_options(reprise_shared PRIVATE
        "LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map")
endif()
include(cmake/install.cmake)

add_executable(example_generate examples/generate.c)
target_link_libraries(example_generate PRIVATE reprise_shared)
add_executable(example_media examples/media.c)
target_link_libraries(example_media PRIVATE reprise_shared)
add_executable(example_context_shift examples/context_shift.c)
target_link_libraries(example_context_shift PRIVATE reprise_static)

if(REPRISE_TESTS)
    add_executable(token_costs benchmarks/token_costs.c)
    target_link_libraries(token_costs PRIVATE rp_chat rp_sample)
    add_executable(mask_costs benchmarks/mask_costs.c)
    target_link_libraries(mask_costs PRIVATE rp_grammar)
    enable_testing()
    add_subdirectory(tests)
endif()
