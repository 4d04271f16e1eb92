# Puts the OpenCL kernels' source into the backend. Building needs only the headers, since the
# library is loaded at run time.
include(CheckIncludeFile)
if(NOT APPLE)
    check_include_file(CL/cl.h RP_HAS_OPENCL_HEADERS)
    if(NOT RP_HAS_OPENCL_HEADERS)
        unset(RP_HAS_OPENCL_HEADERS CACHE)
        message(FATAL_ERROR "CL/cl.h is missing; install OpenCL's headers (opencl-c-headers)")
    endif()
endif()

set(kernels_text "")
# A program has the first two files, and those of one set of kernels (rp_cl_kernel_set). Each file
# may use those before it.
set(before_rows "#if KERNEL_SET == MAIN_SET\n")
set(before_coding "#endif\n#if KERNEL_SET == MAIN_SET || KERNEL_SET == CODED_SET\n")
set(before_experts "#endif\n#if KERNEL_SET == MAIN_SET\n")
set(before_store "#elif KERNEL_SET == ATTENTION_SET || KERNEL_SET == SPARSE_SET\n")
set(before_recur "#elif KERNEL_SET == RECURRENT_SET\n")
set(before_streams "#else\n")
foreach(name common step rows coding product experts store attend recur streams indexer)
    set(path ${PROJECT_SOURCE_DIR}/src/backend/opencl/kernels/${name}.cl)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND kernels_text "${before_${name}}#line 1 \"${name}.cl\"\n${text}")
endforeach()
file(WRITE ${PROJECT_BINARY_DIR}/generated/kernels.cl "${kernels_text}#endif\n")
c_array(${PROJECT_BINARY_DIR}/generated/kernels.cl bytes)

set(kernels_source ${PROJECT_BINARY_DIR}/generated/opencl_kernels.c)
file(CONFIGURE OUTPUT ${kernels_source} @ONLY CONTENT [[
#include "backend/opencl/state.h"
const unsigned char rp_cl_source[] = @bytes@;
const size_t rp_cl_source_size = sizeof rp_cl_source;
]])
target_sources(rp_backend PRIVATE ${kernels_source})
