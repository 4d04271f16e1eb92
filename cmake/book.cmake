# Puts data/don-quixote.txt into the program.
set(book_text ${PROJECT_SOURCE_DIR}/data/don-quixote.txt)
set(book_source ${PROJECT_BINARY_DIR}/generated/book.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${book_text})
if(${book_text} IS_NEWER_THAN ${book_source} OR
   ${CMAKE_CURRENT_LIST_FILE} IS_NEWER_THAN ${book_source})
    c_array(${book_text} book_bytes)
    file(WRITE ${book_source} "#include \"tools/book.h\"\n"
         "const unsigned char rp_book[] = ${book_bytes};\n"
         "const size_t rp_book_size = sizeof rp_book;\n")
endif()
target_sources(rp_tools PRIVATE ${book_source})
