# SPDX-License-Identifier: BSD-2-Clause

# In the folder of the tool or library NAME, each X_test.c is the target NAME_X_test and the test
# NAME/X, and each X_fuzz.c is the target fuzz_NAME_X. Other files there are shared among them.
# A test named X_fabric_test.c runs on the first host of a private fabric, rails:2x2.
function(add_tool_tests name)
  file(GLOB tests CONFIGURE_DEPENDS ${name}/*_test.c)
  file(GLOB fuzzers CONFIGURE_DEPENDS ${name}/*_fuzz.c)
  file(GLOB helpers CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER helpers EXCLUDE REGEX "_(test|fuzz)\\.c$")
  add_library(${name}_helpers STATIC ${PROJECT_SOURCE_DIR}/src/base/compiler.h ${helpers})
  set_target_properties(${name}_helpers PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name}_helpers PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_helpers PUBLIC ${name} PkgConfig::CMOCKA)

  foreach(source ${tests})
    get_filename_component(stem ${source} NAME_WE)
    string(REGEX REPLACE "_test$" "" test ${name}/${stem})
    add_executable(${name}_${stem} ${source})
    target_link_libraries(${name}_${stem} PRIVATE ${name}_helpers)
    set(wrapper)
    if(stem MATCHES "_fabric_test$")
      set(wrapper env "PATH=${PROJECT_BINARY_DIR}/bin:$ENV{PATH}" softib run --topology rails:2x2 --)
    endif()
    add_test(NAME ${test} COMMAND ${wrapper} $<TARGET_FILE:${name}_${stem}>
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${name})
    set_tests_properties(${test} PROPERTIES TIMEOUT 120)
  endforeach()
  foreach(source ${fuzzers})
    get_filename_component(stem ${source} NAME_WE)
    string(REGEX REPLACE "_fuzz$" "" stem ${stem})
    add_fuzzer(${name}_${stem} ${name}_helpers ${source})
  endforeach()
endfunction()

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(name ${entries})
  if(TARGET ${name})
    add_tool_tests(${name})
  endif()
endforeach()

# The probe is a program of its own. A target's __wrap_NAME() takes the place of NAME().
if(TARGET doctor)
  target_sources(fuzz_doctor_probe PRIVATE ${PROJECT_SOURCE_DIR}/tools/doctor/hosts/probe/commands.c)
  target_link_options(fuzz_doctor_sessions PRIVATE LINKER:--wrap=kill)
endif()
if(TARGET blk)
  target_link_options(fuzz_blk_status PRIVATE LINKER:--wrap=fopen,--wrap=status_socket_connect)
endif()
if(TARGET net)
  target_link_options(fuzz_net_status PRIVATE LINKER:--wrap=status_socket_connect)
endif()
