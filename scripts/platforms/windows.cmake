# Builds for Windows with MinGW-w64. CMAKE_FIND_ROOT_PATH is the folder of a Python for Windows.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
# Python's headers take this from Microsoft's compiler alone.
set(CMAKE_CXX_FLAGS_INIT -DMS_WIN64)
# The module then needs no library but Python's and Windows' own.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -static)

string(REPLACE "." "" digits "${TARGET_PYTHON_VERSION}")
set(Python_INCLUDE_DIR "${CMAKE_FIND_ROOT_PATH}/include")
set(Python_LIBRARY "${CMAKE_FIND_ROOT_PATH}/libs/python${digits}.lib")
