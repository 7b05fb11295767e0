# SPDX-License-Identifier: BSD-2-Clause
cmake_minimum_required(VERSION 3.16)
project(softib VERSION 0.1.0 LANGUAGES C)

option(SOFTIB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SOFTIB_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(SOFTIB_FUZZ "Build for libFuzzer, with clang" OFF)
option(SOFTIB_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm libibumad)
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

add_compile_definitions(_GNU_SOURCE SOFTIB_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wshadow -Wmissing-prototypes
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
if(SOFTIB_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(src)
include_directories(SYSTEM ${RDMA_INCLUDE_DIRS})
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME fabric)

# A target with the property INSIDE_PROGRAMS is loaded into programs that have no sanitizer
# run time, so it gets only the checks that need none.
if(SOFTIB_SANITIZE)
  set(inside "$<BOOL:$<TARGET_PROPERTY:INSIDE_PROGRAMS>>")
  add_compile_options(-fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
                      "$<IF:${inside},-fsanitize-undefined-trap-on-error,-fsanitize=address>")
  add_link_options("$<$<NOT:${inside}>:-fsanitize=address$<COMMA>undefined>")
endif()

# The tool does not model fences. Those here order processes, which it cannot see anyway.
if(SOFTIB_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=thread)
endif()

if(SOFTIB_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# The sources of one folder of src, apart from its main().
function(softib_sources variable folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  set(${variable} ${PROJECT_SOURCE_DIR}/src/base/compiler.h ${sources} PARENT_SCOPE)
endfunction()

# One folder of src as a static library that may use the libraries named after it.
function(softib_layer name)
  softib_sources(sources ${name})
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

softib_layer(base m PkgConfig::JANSSON)
softib_layer(ib base)
softib_layer(topology ib)
softib_layer(adapter ib Threads::Threads)
softib_layer(transport adapter PkgConfig::DEFLATE)
softib_layer(fabric transport topology)
softib_layer(mgmt fabric)
softib_layer(kernel mgmt)
softib_layer(daemon kernel)
softib_layer(sim mgmt)
softib_layer(cli daemon sim)

# Everything needs base, so nothing is linked while an include points the wrong way.
file(GLOB_RECURSE layered CONFIGURE_DEPENDS src/*.[ch] tools/*.[ch] dsm/*.[ch])
add_custom_command(OUTPUT layers.checked
                   COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-layers
                   COMMAND ${CMAKE_COMMAND} -E touch layers.checked
                   DEPENDS scripts/check-layers ${layered}
                   COMMENT "Checking the direction of includes" VERBATIM)
add_custom_target(layers DEPENDS layers.checked)
add_dependencies(base layers)

# Programs find each other from where they are, so they have the same folder built and installed.
function(softib_executable name main library folder component)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${library} ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${name} DESTINATION ${folder} COMPONENT ${component})
  set_property(GLOBAL APPEND PROPERTY SOFTIB_EXECUTABLES ${name})
endfunction()

softib_executable(softibd src/daemon/main.c daemon libexec fabric)
softib_executable(softib src/cli/main.c cli bin fabric)
softib_executable(softib-ssh src/cli/ssh/main.c cli bin fabric)

# "softib run" puts this directory first on PATH, for launchers that can only call ssh.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/softib)
file(CREATE_LINK ../../bin/softib-ssh ${PROJECT_BINARY_DIR}/libexec/softib/ssh SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/libexec/softib DESTINATION libexec)

# The preload library has a build of its own of the layers that it shares with the daemon.
softib_sources(base_sources base)
list(FILTER base_sources EXCLUDE REGEX "/json\\.c$")
softib_sources(ib_sources ib)
softib_sources(adapter_sources adapter)
softib_sources(preload_sources preload)
add_library(preload_layers STATIC ${base_sources} ${ib_sources} ${adapter_sources})
add_library(preload MODULE ${preload_sources})
target_link_libraries(preload PRIVATE preload_layers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(preload PRIVATE LINKER:--as-needed)
set_target_properties(preload preload_layers PROPERTIES INSIDE_PROGRAMS ON LINKER_LANGUAGE C)
# Fortified headers define inline the very functions that the library stands in for.
target_compile_options(preload PRIVATE -U_FORTIFY_SOURCE -ftls-model=initial-exec)
target_compile_options(preload_layers PRIVATE -ftls-model=initial-exec)
set_target_properties(preload PROPERTIES OUTPUT_NAME softib-preload
                                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# ThreadSanitizer calls the stand-ins for libc before it is ready to be called.
if(SOFTIB_SANITIZE_THREADS)
  file(GLOB stand_ins src/preload/*.c src/preload/host/*.c src/preload/provider/*_calls.c)
  set_source_files_properties(${stand_ins} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()
install(TARGETS preload DESTINATION lib)
add_dependencies(softib softibd softib-ssh preload)

# Everything that is installed.
add_custom_target(programs DEPENDS softib)

add_subdirectory(tools)
add_subdirectory(dsm)
add_subdirectory(packaging)
add_subdirectory(bench)

if(CMOCKA_FOUND)
  enable_testing()
  add_subdirectory(tests)
else()
  message(STATUS "cmocka is missing, so the tests are left out")
endif()
