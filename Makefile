# make, make install and make installcheck work as for any extension. make demo and make test set up all they need.
PG_CONFIG ?= pg_config

ifneq ($(filter demo test,$(MAKECMDGOALS)),)

# These two may have to install PostgreSQL first, so they cannot use PGXS.
.PHONY: demo test
demo test:
	@PG_CONFIG='$(PG_CONFIG)' scripts/install-packages
	@PG_CONFIG='$(PG_CONFIG)' scripts/throwaway-server scripts/run-$@

else

BUILD ?= build
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCH ?= 75 80 86 89 90 100 120

# nvcc refuses GCC 16 as its host compiler.
OLDER_CXX := $(firstword $(wildcard $(addprefix /usr/bin/g++-,15 14 13 12)))
ifneq ($(OLDER_CXX),)
export NVCC_CCBIN ?= $(OLDER_CXX)
endif

EXTENSION = pg_gbm
MODULE_big = pg_gbm
DATA = sql/pg_gbm--0.1.0.sql
REGRESS = setup $(filter-out setup,$(sort $(basename $(notdir $(wildcard expected/*.out)))))
REGRESS_OPTS = --encoding=UTF8 --no-locale --launcher=scripts/without-progress
EXTRA_CLEAN = $(BUILD) tmp_check log

MODEL_SOURCES = $(wildcard src/model/*.c) src/boost/options.c src/boost/objectives.c src/engine/wire.c
LIBRARY_SOURCES = $(wildcard src/pg/*.c src/pg/*/*.c) $(MODEL_SOURCES)
ENGINE_SOURCES = $(sort $(wildcard src/engine/*.c src/boost/*.c src/cpu/*.c) $(MODEL_SOURCES))
OBJS = $(LIBRARY_SOURCES:%.c=$(BUILD)/library/%.o)

WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
# Structs are sent whole between processes and servers, so their padding must hold nothing from the stack.
ZERO_PADDING = -fzero-init-padding-bits=all
# No contraction into fused operations on either compiler: both devices must round alike.
COMMON_FLAGS = -std=gnu23 -Isrc -I$(BUILD) -O3 -g -ffp-contract=off -fno-math-errno -fno-trapping-math $(ZERO_PADDING) \
	-MMD -MP $(WARNINGS)
ENGINE_FLAGS = -D_GNU_SOURCE -pthread -fopenmp-simd -fno-strict-aliasing -fwrapv -Wshadow -Wmissing-prototypes $(COMMON_FLAGS)
LIBRARY_FLAGS = $(COMMON_FLAGS) -Wmissing-prototypes -Wno-sign-compare -Wno-clobbered \
	-fno-semantic-interposition
PG_CPPFLAGS = -I$(libpq_srcdir)
SHLIB_LINK = -Wl,-Bsymbolic -lm $(libpq)

ifeq ($(NVCC),)
ENGINE_OBJECTS = $(ENGINE_SOURCES:%.c=$(BUILD)/engine/%.o) $(BUILD)/engine/cuda/absent.o
else
KNOWN_ARCHES := $(filter $(shell $(NVCC) --list-gpu-arch | sed 's/compute_//'),$(CUDA_ARCH))
NEWEST_ARCH := $(lastword $(filter $(KNOWN_ARCHES),$(CUDA_ARCH)))
NVCC_FLAGS = -Isrc -std=c++20 -O3 -lineinfo -fmad=false -MMD -MP -Xcompiler -Wall,-Wextra,-Wno-unused-parameter \
	$(if $(WERROR),-Werror all-warnings -Xcompiler -Werror) \
	$(foreach arch,$(KNOWN_ARCHES),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(NEWEST_ARCH),code=compute_$(NEWEST_ARCH)
ENGINE_OBJECTS = $(ENGINE_SOURCES:%.c=$(BUILD)/engine/%.o) $(patsubst %.cu,$(BUILD)/engine/%.o,$(wildcard cuda/*.cu))
endif

override with_llvm := no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# PostgreSQL's warnings belong to the compiler that built it, which may not be this one.
override CFLAGS := $(filter-out -W%,$(CFLAGS))

# Debian packages PGXS apart from the headers, so its VERSION may be of another minor release.
HEADERS_VERSION := $(shell sed -n 's/^.define PG_VERSION "\([0-9.]*\).*/\1/p' '$(includedir_server)/pg_config.h')

all: $(BUILD)/pg_gbm_engine

# Writes a file only if its text changes, so that what depends on it is rebuilt only then.
update = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@

# Names the engine's socket, so that a library only ever talks to an engine of its own build. Past the first
# letter, it is the same for the same sources, as shards must have.
HASH := \#
$(BUILD)/build_id.h: FORCE
	$(call update,$(HASH)define BUILD_ID "$(if $(NVCC),g,c)$(firstword $(shell find src cuda -type f | LC_ALL=C sort | xargs cat | cksum))")
$(BUILD)/library.flags: FORCE
	$(call update,$(HEADERS_VERSION) $(LIBRARY_FLAGS))
$(BUILD)/cuda.flags: FORCE
	$(call update,$(NVCC_FLAGS))

$(BUILD)/compiler.checked:
	@test "$$(echo __GNUC__ | $(CC) -E -P -)" -ge 16 || \
		{ echo 'pg_gbm needs GCC 16 or later, and $(CC) is not. Name one, as in "make CC=gcc-16".' >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

$(BUILD)/library/%.o: %.c $(BUILD)/library.flags | $(BUILD)/build_id.h $(BUILD)/compiler.checked
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CFLAGS_SL) $(subst -I/,-isystem /,$(CPPFLAGS)) $(LIBRARY_FLAGS) -c -o $@ $<

$(BUILD)/engine/%.o: %.c | $(BUILD)/build_id.h $(BUILD)/compiler.checked
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) -c -o $@ $<

$(BUILD)/engine/%.o: %.cu $(BUILD)/cuda.flags
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -c -o $@ $<

# The CUDA runtime is linked in and loads the driver only when a GPU is asked for, so the engine runs without one.
$(BUILD)/pg_gbm_engine: $(ENGINE_OBJECTS) $(BUILD)/build_id.h
ifeq ($(NVCC),)
	@echo 'nvcc was not found: building pg_gbm for the CPU only'
	$(CC) -pthread -o $@ $(ENGINE_OBJECTS) -lm
else
	$(NVCC) -Wno-deprecated-gpu-targets -Xcompiler -pthread -o $@ $(ENGINE_OBJECTS) -lm -ldl
endif

$(BUILD)/derivatives: t/derivatives.c src/boost/objectives.c $(wildcard src/*/*.h src/*/*/*.h)
	$(CC) $(filter-out -MMD -MP,$(ENGINE_FLAGS)) -o $@ $(filter %.c,$^) -lm

$(BUILD)/vectors: t/vectors.c $(wildcard src/model/*)
	$(CC) $(filter-out -MMD -MP,$(ENGINE_FLAGS)) -o $@ $<

# For scripts/fuzz. The sanitizers cannot start before the loader picks a function's clone, so there are none.
SANITIZE = -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -fno-sanitize=pointer-overflow
FUZZ_OBJECTS = $(patsubst %.c,$(BUILD)/fuzz/%.o,$(1))
$(BUILD)/fuzz/%.o: %.c | $(BUILD)/build_id.h
	@mkdir -p $(@D)
	clang-22 $(filter-out $(ZERO_PADDING),$(ENGINE_FLAGS)) -O1 -w -fPIC -DGBM_VECTORIZED= $(SANITIZE) $(CPPFLAGS) -c -o $@ $<

$(BUILD)/fuzz/pg_gbm.so: $(call FUZZ_OBJECTS,$(LIBRARY_SOURCES) t/fuzz/backend.c)
	clang++-22 -shared -shared-libsan $(SANITIZE) -Wl,--wrap=gbm_alloc,--wrap=pfree -o $@ $^ $(SHLIB_LINK) \
		$(shell clang-22 -print-file-name=libclang_rt.fuzzer_no_main-$(shell uname -m).a 2>/dev/null)

$(BUILD)/fuzz/protocol: $(call FUZZ_OBJECTS,$(filter-out $(addprefix src/engine/,main.c supervisor.c worker.c),$(ENGINE_SOURCES)) t/fuzz/protocol.c)
	clang-22 $(SANITIZE) -fsanitize=fuzzer -o $@ $^ -lm

install: install-engine
install-engine: $(BUILD)/pg_gbm_engine installdirs
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(pkglibdir)/pg_gbm_engine'

uninstall: uninstall-engine
uninstall-engine:
	rm -f '$(DESTDIR)$(pkglibdir)/pg_gbm_engine'

docs: $(BUILD)/pg_gbm_engine
	$< --options >docs/options.md

RELEASE = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pg_gbm.control)

# For PGXN. It holds the last commit.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=pg_gbm-$(RELEASE)/ -o $(BUILD)/pg_gbm-$(RELEASE).zip HEAD

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR='$(abspath $(BUILD)/deb)'
	scripts/make-deb $(BUILD)/deb $(RELEASE) $(HEADERS_VERSION)

.PHONY: FORCE install-engine uninstall-engine docs dist deb

-include $(OBJS:.o=.d) $(ENGINE_OBJECTS:.o=.d) $(wildcard $(BUILD)/fuzz/*/*/*.d $(BUILD)/fuzz/*/*/*/*.d)

endif
