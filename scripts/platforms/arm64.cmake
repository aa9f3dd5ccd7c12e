# Builds for Linux on arm64. Debian's Python for it is unpacked in CMAKE_FIND_ROOT_PATH.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(Python_INCLUDE_DIR "${CMAKE_FIND_ROOT_PATH}/usr/include/python${TARGET_PYTHON_VERSION}")
# Debian's pyconfig.h includes that of the processor from here.
set(CMAKE_CXX_FLAGS_INIT "-idirafter \"${CMAKE_FIND_ROOT_PATH}/usr/include\"")
