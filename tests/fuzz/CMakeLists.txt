# SPDX-License-Identifier: BSD-2-Clause

add_custom_target(fuzzers)

# SOURCE and any further ones are the libFuzzer target fuzz_NAME. Without SOFTIB_FUZZ it is only
# compiled, so that it cannot fall behind.
function(add_fuzzer name library source)
  if(SOFTIB_FUZZ)
    add_executable(fuzz_${name} ${source} ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/tests/fuzz)
  else()
    list(FILTER ARGN EXCLUDE REGEX "/unit/")
    add_library(fuzz_${name} OBJECT ${source} ${ARGN})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${library} PkgConfig::CMOCKA)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

# Tracing the comparisons with which it fills its memory would take most of the time.
if(SOFTIB_FUZZ)
  set_source_files_properties(../unit/transport_rig.c PROPERTIES COMPILE_OPTIONS
                              -fno-sanitize=fuzzer-no-link)
endif()

add_fuzzer(packet transport packet.c)
add_fuzzer(transport transport transport.c ../unit/transport_rig.c)
add_fuzzer(mad mgmt mad.c ../unit/mgmt_rig.c)
add_fuzzer(topology fabric topology.c ../unit/fabric_rig.c)
add_fuzzer(faults fabric faults.c ../unit/fabric_rig.c)
add_fuzzer(netlink kernel netlink.c ../unit/kernel_rig.c)
add_fuzzer(sim sim sim.c ../unit/sim_rig.c)
add_fuzzer(control daemon control.c)
add_fuzzer(options cli options.c ../unit/fabric_rig.c)
foreach(device uverbs ucma umad)
  add_fuzzer(${device} kernel ${device}.c device_file.c ../unit/kernel_rig.c)
endforeach()
add_fuzzer(opensm daemon opensm.c)
add_fuzzer(ssh cli ssh.c)
add_fuzzer(proc_stat daemon proc_stat.c)
target_link_options(fuzz_proc_stat PRIVATE LINKER:--wrap=fopen,--wrap=open)

# Files of the preload library, for which the targets play the kernel.
set(preload ${PROJECT_SOURCE_DIR}/src/preload)
add_fuzzer(preload_proc base preload_proc.c ${preload}/provider/memory_map.c
           ${preload}/provider/adopt/inspect.c)
add_fuzzer(preload_path base preload_path.c ${preload}/host/path.c)
target_compile_definitions(fuzz_preload_path PRIVATE syscall=play_system_call)
add_fuzzer(preload_netlink kernel preload_netlink.c ${preload}/host/netlink.c ${preload}/host/path.c
           ../unit/kernel_rig.c)
target_compile_definitions(fuzz_preload_netlink PRIVATE syscall=play_system_call)
target_compile_options(fuzz_preload_netlink PRIVATE -U_FORTIFY_SOURCE)
