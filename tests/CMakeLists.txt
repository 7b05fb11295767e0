# SPDX-License-Identifier: BSD-2-Clause

# unit/NAME_test.c is the target NAME_test and the test unit/NAME. Other files there are shared.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
file(GLOB unit_helpers CONFIGURE_DEPENDS unit/*.c)
list(FILTER unit_helpers EXCLUDE REGEX "_test\\.c$")
add_library(unit_helpers STATIC ${PROJECT_SOURCE_DIR}/src/base/compiler.h ${unit_helpers})
set_target_properties(unit_helpers PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(unit_helpers PUBLIC cli PkgConfig::CMOCKA)

foreach(source ${unit_tests})
  get_filename_component(target ${source} NAME_WE)
  string(REGEX REPLACE "_test$" "" name ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE unit_helpers)
  add_test(NAME unit/${name} COMMAND ${target} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(unit/${name} PROPERTIES TIMEOUT 120)
endforeach()

# programs/NAME.c is a small program that the bats tests call as $PROGRAMS/NAME.
file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
foreach(source ${programs})
  get_filename_component(target ${source} NAME_WE)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE base PkgConfig::RDMA Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
endforeach()

# Preloaded after AddressSanitizer, this starts it before any library's constructor can. Started
# from inside newlocale(), as p11-kit would have it, it leaves a lock of glibc's broken.
if(SOFTIB_SANITIZE)
  file(GENERATE OUTPUT early_sanitizer.c CONTENT "")
  add_library(early_sanitizer MODULE ${CMAKE_CURRENT_BINARY_DIR}/early_sanitizer.c)
  target_link_options(early_sanitizer PRIVATE LINKER:-z,initfirst)
  set_target_properties(early_sanitizer PROPERTIES LIBRARY_OUTPUT_DIRECTORY programs)
endif()

# Each FOLDER/NAME.bats is the test FOLDER/NAME, labelled FOLDER.
function(add_bats_tests folder timeout)
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*.bats)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME ${folder}/${name} COMMAND ${BATS} --print-output-on-failure ${script})
    set_tests_properties(${folder}/${name} PROPERTIES LABELS ${folder} TIMEOUT ${timeout}
                                           ENVIRONMENT SOFTIB_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
endfunction()

find_program(BATS bats)
if(BATS)
  add_bats_tests(cli 300)
  add_bats_tests(stack 3600)
  if(SOFTIB_SANITIZE_THREADS)
    add_bats_tests(threads 600)
  endif()
  # Nodes share the machine's processes, so the doctor would examine the example's slurmd.
  set_tests_properties(stack/doctor stack/failures stack/examples stack/dsm
                       PROPERTIES RESOURCE_LOCK slurmd)
else()
  message(STATUS "bats is missing, so the tests of the command line are left out")
endif()

add_subdirectory(verbs)
add_subdirectory(pyverbs)
add_subdirectory(soak)
add_subdirectory(fuzz)
add_subdirectory(tools)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/dsm/CMakeLists.txt)
  add_subdirectory(dsm)
endif()
if(SOFTIB_SANITIZE_THREADS)
  add_subdirectory(threads)
endif()
