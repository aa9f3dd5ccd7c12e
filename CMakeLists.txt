cmake_minimum_required(VERSION 3.18...4.1)
project(boxwright LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

if(CMAKE_CROSSCOMPILING AND Python_NumPy_INCLUDE_DIRS)
  # The other platform's Python cannot be run, so the caller says where its headers lie.
  find_package(Python 3.11 REQUIRED COMPONENTS Development.Module)
  # nanobind asks for this target, and does not use it.
  add_library(Python::Interpreter INTERFACE IMPORTED)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/kernels/*.cpp native/bindings/*.cpp)
nanobind_add_module(_native NOMINSIZE ${sources})
target_include_directories(_native PRIVATE native)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
find_package(Threads REQUIRED)
target_link_libraries(_native PRIVATE Threads::Threads)

# A fused multiply-add rounds once instead of twice. That would move an IoU across its threshold
# on some processors and not on others, so contraction stays off.
if(MSVC)
  target_compile_options(_native PRIVATE /fp:precise)
else()
  target_compile_options(_native PRIVATE -ffp-contract=off -fno-trapping-math -Wall -Wextra)
endif()

option(BOXWRIGHT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(BOXWRIGHT_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(_native PRIVATE ${sanitizers} -O1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(_native PRIVATE ${sanitizers})
endif()

install(TARGETS _native LIBRARY DESTINATION boxwright)
