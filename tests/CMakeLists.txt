# tests/FOLDER/ tests src/FOLDER/ and links that layer. A file's name says what it becomes:
#   test_NAME.c    a cmocka test, run by CTest
#   driver_NAME.c  a small program that Python tests run
#   fuzz_NAME.c    a libFuzzer target (only compiled, unless REPRISE_FUZZ is on)
# Any other C file there, and all of support/, is linked into that folder's programs.
pkg_check_modules(cmocka REQUIRED QUIET IMPORTED_TARGET cmocka)
include_directories(.)
add_compile_definitions(RP_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC rp_kernel rp_base PkgConfig::cmocka)

# TSan has nothing to find in the C tests of these.
set(layers_without_threads kernel format arch kv cache sample grammar terminal cli tools)

foreach(layer base kernel format arch backend tokenizer jinja media kv tier cache model sample
        grammar engine chat speech service api server terminal hub cli tools)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.c)
    set(helpers ${sources})
    list(FILTER helpers EXCLUDE REGEX "/(test|driver|fuzz)_[^/]*$")
    list(FILTER sources INCLUDE REGEX "/(test|driver|fuzz)_[^/]*$")
    set(libraries rp_${layer} test_support)
    if(helpers)
        add_library(helpers_${layer} STATIC ${helpers})
        target_link_libraries(helpers_${layer} PUBLIC ${libraries})
        set(libraries helpers_${layer})
    endif()
    if(REPRISE_SANITIZE STREQUAL thread AND layer IN_LIST layers_without_threads)
        list(FILTER sources INCLUDE REGEX "/driver_[^/]*$")
    endif()
    foreach(source ${sources})
        get_filename_component(name ${source} NAME_WE)
        if(name MATCHES "^fuzz_" AND NOT REPRISE_FUZZ)
            add_library(${name} OBJECT ${source})
        elseif(name MATCHES "^fuzz_")
            add_executable(${name} ${source})
            target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
            target_link_options(${name} PRIVATE -fsanitize=fuzzer)
        else()
            add_executable(${name} ${source})
        endif()
        target_link_libraries(${name} PRIVATE ${libraries})
        if(name MATCHES "^test_")
            add_test(NAME ${layer}/${name} COMMAND ${name})
        endif()
    endforeach()
endforeach()
target_link_libraries(helpers_arch PUBLIC helpers_format)

# The ways to wait that other systems take.
add_executable(test_posix_wait base/test_wait.c ${PROJECT_SOURCE_DIR}/src/base/wait.c)
target_compile_definitions(test_posix_wait PRIVATE RP_PLAIN_POSIX)
target_link_libraries(test_posix_wait PRIVATE test_support)
add_test(NAME base/test_posix_wait COMMAND test_posix_wait)

# The kernel tests and the program once more, with AVX-VNNI, AVX-512 and AMX emulated, for CPUs that
# lack them.
if(RP_AVX2_FLAGS AND NOT REPRISE_SANITIZE)
    add_library(emulated OBJECT emulated/avx_vnni.c emulated/avx512.c emulated/amx.c
        ${PROJECT_SOURCE_DIR}/src/kernel/select.c)
    target_link_libraries(emulated PRIVATE rp_base)
    target_include_directories(emulated PRIVATE .)
    target_compile_definitions(emulated PRIVATE RP_EMULATED_X86)
    set_source_files_properties(emulated/avx_vnni.c emulated/avx512.c emulated/amx.c PROPERTIES
        COMPILE_OPTIONS "${RP_AVX2_FLAGS};-O2;-Wno-psabi;-Wno-pedantic")
    # Where the kernels' helpers are not inlined, gcc 12 can mistake one for a function without
    # effects, and drop the call.
    target_compile_options(emulated PRIVATE
        $<$<C_COMPILER_ID:GNU>:-fno-ipa-pure-const -fno-ipa-modref>)
    add_executable(test_emulated_bits kernel/test_bits.c)
    target_link_libraries(test_emulated_bits PRIVATE emulated helpers_kernel)
    add_test(NAME kernel/test_emulated_bits COMMAND test_emulated_bits avx-vnni avx512 amx)
    add_executable(reprise_emulated ${PROJECT_SOURCE_DIR}/src/main.c)
    target_link_libraries(reprise_emulated PRIVATE emulated rp_tools)
endif()


if(NOT APPLE)
    add_library(opencl_layer MODULE emulated/opencl_layer.c)
endif()
