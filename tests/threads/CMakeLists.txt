# SPDX-License-Identifier: BSD-2-Clause
# What "make test-threads" builds and runs. ThreadSanitizer has a thread of its own, holds signals
# back and makes system calls, which some of the other tests would notice.

add_custom_target(threaded_tests)
add_dependencies(threaded_tests softib)

# Runs the cases of verbs/NAME_test.c that match PATTERN, on each of the paths that follow.
function(add_threaded_verbs_test name pattern)
  add_dependencies(threaded_tests verbs_${name}_test)
  foreach(path ${ARGN})
    add_fabric_test(threads/${name}/${path} OPTIONS --path ${path}
      COMMAND $<TARGET_FILE:verbs_${name}_test> ${pattern})
  endforeach()
endfunction()

add_threaded_verbs_test(process *threads* auto packet)
add_threaded_verbs_test(extended *thread* auto packet)
add_threaded_verbs_test(completion * auto packet)
add_threaded_verbs_test(cm_connect * auto packet)
add_threaded_verbs_test(direct *gave_way* auto)

# Runs TARGET, under the command that follows if there is one.
function(add_threaded_test name target)
  add_dependencies(threaded_tests ${target})
  add_test(NAME threads/${name} COMMAND ${ARGN} $<TARGET_FILE:${target}>)
  set_tests_properties(threads/${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT "PATH=${PROJECT_BINARY_DIR}/bin:$ENV{PATH}")
endfunction()

add_threaded_test(shared_queue shared_queue_test)
add_threaded_test(dsm_parts dsm_parts_test)
foreach(name multipath server)
  foreach(path auto packet)
    add_threaded_test(blk_${name}/${path} blk_${name}_fabric_test
      ${PROJECT_BINARY_DIR}/bin/softib run --topology rails:2x2 --path ${path} --)
  endforeach()
endforeach()

# For dsm.bats.
add_dependencies(threaded_tests dsm_scenarios dsm_random dsm_workers)
