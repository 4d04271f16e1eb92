# Puts the files of src/server/page/ into the program, each with its route.
set(page_type_html "text/html; charset=utf-8")
set(page_type_css "text/css; charset=utf-8")
set(page_type_js "text/javascript; charset=utf-8")
set(page_type_svg "image/svg+xml")

set(page_folder ${PROJECT_SOURCE_DIR}/src/server/page)
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${page_folder}
     ${page_folder}/*.html ${page_folder}/*.css ${page_folder}/*.js ${page_folder}/*.svg)
set(page_arrays "")
set(page_rows "")
foreach(name IN LISTS page_files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_folder}/${name})
    string(MAKE_C_IDENTIFIER ${name} array)
    string(REGEX REPLACE ".*\\." "" extension ${name})
    set(path /page/${name})
    if(name STREQUAL "index.html")
        set(path /)
    endif()
    c_array(${page_folder}/${name} bytes)
    string(APPEND page_arrays "static const unsigned char ${array}[] = ${bytes};\n")
    string(APPEND page_rows "{\"GET\", \"${path}\", RP_ROUTE_PUBLIC | RP_ROUTE_POLLED, "
           ".file = ${array}, .file_size = sizeof ${array}, "
           ".content_type = \"${page_type_${extension}}\"},\n")
endforeach()

# This leaves the file alone if it has not changed.
set(page_source ${PROJECT_BINARY_DIR}/generated/page.c)
file(CONFIGURE OUTPUT ${page_source} @ONLY CONTENT [[
#include "server/routes.h"
@page_arrays@
const rp_route rp_page_routes[] = {
@page_rows@};
const size_t rp_n_page_routes = RP_COUNT(rp_page_routes);
]])
target_sources(rp_server PRIVATE ${page_source})
