# SPDX-License-Identifier: BSD-2-Clause
# The front door; CMake does the building. "make help" lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?=
SOAK_MINUTES ?= 30
SOAK_SEED ?= 1
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?=

GENERATOR = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
CONFIGURE = cmake -S . -B $(BUILD) $(GENERATOR) $(CMAKE_FLAGS) --log-level=NOTICE >/dev/null
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = cd $(BUILD) && ctest --output-on-failure --no-tests=error $(CTEST_FLAGS)

# Installs the packages of the groups $1, then builds the target $2.
define prepare
	@scripts/install-packages build $1
	@$(CONFIGURE)
	@$(COMPILE) --target $2
endef

.PHONY: all demo test test-stack test-threads soak fuzz bench install package lint format clean help
.NOTPARALLEL:

all: ## build softib, as build/bin/softib
	$(call prepare,,manuals)

demo: ## show an adapter, a pingpong, bandwidth and a pulled cable
	$(call prepare,demo,programs)
	@PATH="$(abspath $(BUILD))/bin:$$PATH" scripts/demo

test: ## run the tests
	$(call prepare,demo test,all)
	@$(CTEST) --parallel $(JOBS) --label-exclude stack

test-stack: ## run the long tests, with more stock programs
	$(call prepare,demo test stack,all)
	@$(CTEST) --label-regex stack

test-threads: override BUILD := $(BUILD)-threads
test-threads: override CMAKE_FLAGS += -DSOFTIB_SANITIZE_THREADS=ON
test-threads: ## run the tests that have threads under ThreadSanitizer
	$(call prepare,demo test,threaded_tests)
	@export TSAN_OPTIONS="halt_on_error=1 $$TSAN_OPTIONS"; $(CTEST) --tests-regex '^threads/'

soak: ## run mixed programs with random faults and kills, for SOAK_MINUTES (30)
	$(call prepare,demo test,programs soak)
	@SOFTIB_BUILD="$(abspath $(BUILD))" SOAK_MINUTES=$(SOAK_MINUTES) SOAK_SEED=$(SOAK_SEED) \
		bats tests/soak/mixed.bats

fuzz: override BUILD := $(BUILD)-fuzz
fuzz: override CMAKE_FLAGS += -DCMAKE_C_COMPILER=clang -DSOFTIB_SANITIZE=ON -DSOFTIB_FUZZ=ON
fuzz: ## fuzz each parser of outside input for FUZZ_SECONDS (60)
	$(call prepare,test fuzz,fuzzers)
	@scripts/fuzz $(BUILD) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: ## measure softib beside UCX; BENCH_FLAGS=--help says more
	$(call prepare,demo bench,programs bench_programs)
	@bench/run.py --build $(BUILD) $(BENCH_FLAGS)

install: all ## install under PREFIX; the tree may be moved afterwards
	@cmake --install $(BUILD) --prefix "$(PREFIX)"

package: ## make Debian packages, and a tarball for glibc 2.28, in build/packages
	$(call prepare,package,manuals)
	@cpack --config $(BUILD)/CPackConfig.cmake
	@packaging/make-tarball $(BUILD)/tarball $(BUILD)/packages

lint: ## check format, C, shell and Python
	@scripts/install-packages build test lint
	@$(CONFIGURE)
	@scripts/lint $(BUILD)

format: ## lay out the C sources
	@scripts/lint --fix-format

clean: ## remove what was built
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-threads $(BUILD)-fuzz

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14
