# SPDX-License-Identifier: BSD-2-Clause
# Programs that use nothing but stock rdma-core, each run on a private fabric.

file(GLOB fixture_sources CONFIGURE_DEPENDS fixture/*.c)
add_library(verbs_fixture STATIC ${fixture_sources})
target_include_directories(verbs_fixture PUBLIC .)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::CMOCKA PkgConfig::RDMA Threads::Threads)

include(CheckCSourceCompiles)
foreach(operation ATOMIC_WRITE FLUSH)
  check_c_source_compiles(
    "#include <infiniband/verbs.h>\n int main(void) { return IBV_WR_${operation}; }"
    HAVE_${operation})
  if(HAVE_${operation})
    target_compile_definitions(verbs_fixture PUBLIC HAVE_${operation})
  endif()
endforeach()

# Adds the test NAME, which runs COMMAND under "WRAPPER softib run OPTIONS".
# A LONG one is left to "make test-stack".
function(add_fabric_test name)
  cmake_parse_arguments(arg "LONG" "" "WRAPPER;OPTIONS;COMMAND" ${ARGN})
  add_test(NAME ${name}
    COMMAND ${arg_WRAPPER} ${PROJECT_BINARY_DIR}/bin/softib run
            --topology ${PROJECT_SOURCE_DIR}/tests/verbs/fabric.topo ${arg_OPTIONS}
            -- ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180 SKIP_RETURN_CODE 77
    ENVIRONMENT "PATH=${PROJECT_BINARY_DIR}/bin:$ENV{PATH}")
  if(arg_LONG)
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS stack)
  endif()
endfunction()

# Every test runs on InfiniBand, on both paths. These lists name the exceptions.
set(also_on_roce transfer datagram fault cm_address cm_connect cm_datagram)
set(only_on_roce roce)
set(also_without_process_vm transfer atomic region crash)
set(only_on_the_direct_path direct adoption stepping deregistration)
set(long_running scale stepping)

# These run on a timed fabric too: the first list with every "make test", the second with the long tests.
set(always_timed error datagram)
set(also_timed transfer atomic fault srq xrc window state completion region process crash fatal
               extended infiniband cm_connect cm_datagram)

# Each also runs without page adoption: these with every "make test", the others with the long tests.
set(always_without_adoption transfer atomic region window crash adoption adoption_change adoption_race
                            deregistration)

file(GLOB sources CONFIGURE_DEPENDS *_test.c)
foreach(source ${sources})
  string(REGEX REPLACE ".*/(.*)_test.c" "\\1" name ${source})
  add_executable(verbs_${name}_test ${source})
  target_link_libraries(verbs_${name}_test verbs_fixture)

  set(run COMMAND $<TARGET_FILE:verbs_${name}_test>)
  if(name IN_LIST long_running)
    list(APPEND run LONG WRAPPER prlimit --nofile=1024:)
  endif()
  set(paths auto packet)
  if(name IN_LIST only_on_the_direct_path)
    set(paths auto)
  endif()
  if(name IN_LIST always_timed)
    add_fabric_test(verbs/${name}/timed ${run} OPTIONS --timed)
  elseif(name IN_LIST also_timed)
    add_fabric_test(verbs/${name}/timed ${run} LONG OPTIONS --timed)
  endif()
  if(name IN_LIST also_on_roce OR name IN_LIST only_on_roce)
    add_fabric_test(verbs/${name}/timed/roce ${run} LONG OPTIONS --timed --link-layer roce)
  endif()
  foreach(path ${paths})
    if(NOT name IN_LIST only_on_roce)
      add_fabric_test(verbs/${name}/${path} ${run} OPTIONS --path ${path})
      set(length LONG)
      if(name IN_LIST always_without_adoption AND path STREQUAL auto)
        set(length)
      endif()
      add_fabric_test(verbs/${name}/${path}/without-adoption ${run} ${length} OPTIONS --path ${path}
        WRAPPER env SOFTIB_ADOPT=0)
    endif()
    if(name IN_LIST also_on_roce OR name IN_LIST only_on_roce)
      add_fabric_test(verbs/${name}/${path}/roce ${run} OPTIONS --path ${path} --link-layer roce)
    endif()
    if(name IN_LIST also_without_process_vm)
      add_fabric_test(verbs/${name}/${path}/without-process-vm ${run} OPTIONS --path ${path}
        WRAPPER $<TARGET_FILE:without_process_vm>)
    endif()
  endforeach()
endforeach()

add_fabric_test(verbs/dlopen OPTIONS --expect-traffic COMMAND $<TARGET_FILE:dlopen_verbs>)

# The tools that people debug with. None of them gets on with the sanitizers.
if(NOT SOFTIB_SANITIZE AND NOT SOFTIB_SANITIZE_THREADS)
  set(sample "moves_every_size: RC send with immediate")
  set(valgrind_options --quiet --error-exitcode=1)
  set(gdb_options --batch --return-child-result -ex run --args)
  set(strace_options --follow-forks --output=/dev/null)
  foreach(tool valgrind gdb strace)
    find_program(${tool}_program ${tool})
    if(${tool}_program)
      add_fabric_test(verbs/under/${tool} OPTIONS --expect-traffic
        COMMAND ${tool} ${${tool}_options} $<TARGET_FILE:verbs_transfer_test> ${sample})
    else()
      message(STATUS "${tool} is missing, so the test under it is left out")
    endif()
  endforeach()

  foreach(sanitizer address thread)
    set(program verbs_transfer_${sanitizer})
    add_executable(${program} transfer_test.c)
    target_link_libraries(${program} verbs_fixture -fsanitize=${sanitizer})
    target_compile_options(${program} PRIVATE -fsanitize=${sanitizer})
    add_fabric_test(verbs/under/${sanitizer}-sanitizer OPTIONS --expect-traffic
      COMMAND $<TARGET_FILE:${program}> ${sample})
  endforeach()
endif()
