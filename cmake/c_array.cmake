# Sets `out` to a file's bytes as the initializer of a C array, which any compiler and linker takes.
function(c_array path out)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(REPLACE "0x0a," "0x0a,\n" bytes "${bytes}")
    set(${out} "{\n${bytes}}" PARENT_SCOPE)
endfunction()
