# `make help` lists the targets. Everything is written under build/.

BOARD ?= host
SANITIZE ?=
MPI ?=
CFLAGS ?= -g
JOBS ?= $(shell nproc 2>/dev/null || echo 1)

ifeq ($(wildcard board/$(BOARD)),)
$(error BOARD=$(BOARD) names no folder in board/; use host, cuda or a copy of blank)
endif

sanitize_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_thread := -fsanitize=thread
ifneq ($(SANITIZE),$(if $(sanitize_$(SANITIZE)),$(SANITIZE)))
$(error SANITIZE=$(SANITIZE) is unknown; use address or thread)
endif
mpi := $(filter 1,$(MPI))
# The header's path is only ever given to the shell, since make cannot spell every name.
config_file := '$(subst ','\'',$(or $(value CONFIG),/dev/null))'
config_name := $(if $(value CONFIG),-$(shell basename -- $(config_file) .h | tr -d '\n' | tr -c 'A-Za-z0-9_-' _))
BUILD ?= build/$(BOARD)$(if $(mpi),-mpi)$(if $(SANITIZE),-$(SANITIZE))$(config_name:-%=.%)

warnings := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef $(if $(WERROR),-Werror)
# Public headers include each other by bare name, as they do once installed.
includes := $(addprefix -iquote ,. arena sched board io runtime runtime/models runtime/include)
libc_features := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64
required := -std=c11 $(libc_features) -pthread
# These come after CFLAGS. A compiler that reorders sums, or fuses a multiply and an add on its own,
# would make bits depend on the build, and one that assumes finite numbers would hide a NaN.
exact_math := -ffp-contract=off -fno-fast-math -fno-math-errno
# With the folder's name out of the debug information, a build is the same wherever it is made.
required += -fdebug-prefix-map="$$PWD"=.
as_word = '$(subst ','\'',$(1))'
# What the toolchain lacks is looked for in build/sysroot/, and a disk engine may be left out.
probe_toolchain = CC=$(call as_word,$(CC)) CPPFLAGS=$(call as_word,$(libc_features) $(CPPFLAGS) $(CFLAGS)) \
	LDFLAGS=$(call as_word,$(LDFLAGS)) sh runtime/package/toolchain.sh
toolchain := $(shell $(probe_toolchain) probe)
sysroot := $(patsubst sysroot=%,%,$(filter sysroot=%,$(toolchain)))
borrowed_headers := $(sysroot:%=-idirafter %/include)
includes += $(borrowed_headers) $(if $(filter no-uring,$(toolchain)),-DTAKT_NO_LIBURING) \
	$(if $(filter no-aio,$(toolchain)),-DTAKT_NO_LIBAIO)
cpu := $(firstword $(subst -, ,$(shell $(CC) $(CFLAGS) -dumpmachine 2>/dev/null)))
# Debuggers and perf unwind by .debug_frame, which is not loaded. Sanitizers need the tables.
optimize := -O2 -ffunction-sections -fdata-sections \
	$(if $(SANITIZE),,-fno-asynchronous-unwind-tables -fno-unwind-tables)
compile = $(CC) $(required) $(optimize) $(includes) $(warnings) $(CPPFLAGS) $(CFLAGS) $(exact_math) \
	$(sanitize_$(SANITIZE))
link = $(CC) -pthread -O2 -Wl,--gc-sections $(CFLAGS) $(exact_math) $(sanitize_$(SANITIZE)) $(LDFLAGS) \
	$(sysroot:%=-L%/lib)
libraries := $(filter-out $(toolchain:no-%=-l%),-luring -laio) -lm
# glibc's builds of these call one function that musl lacks, which is memcpy with a check.
text_libraries := -lpcre2-8 -lutf8proc $(if $(filter %-musl,$(sysroot)),-Xlinker --defsym=__memcpy_chk=memcpy)

# BOARD=cuda has tests and lint of its own, and the host board needs nothing of CUDA.
cuda_folders := board/cuda/% test/cuda/%
of_board = $(if $(filter cuda,$(BOARD)),$(filter $(cuda_folders),$(1)),$(filter-out $(cuda_folders),$(1)))

rooms := arena sched board io runtime test
library_sources := $(sort $(wildcard arena/*.c sched/*/*.c board/*.c board/$(BOARD)/*.c \
	board/$(BOARD)/*/*.c io/*/*.c runtime/*/*.c))
run_sources := $(sort $(wildcard runtime/app/run/*.c))
cli_sources := $(sort $(run_sources) $(filter-out runtime/app/cli/mpi/% runtime/app/cli/tcp_channel.c,$(wildcard runtime/app/cli/*.c runtime/app/cli/*/*.c)))
# Sources in folders named mpi are built only with MPI=1. MPI_PACKAGE is a name for pkg-config:
# mpi-c is Debian's chosen MPI, and ompi-c and mpich are the two by name.
MPI_PACKAGE ?= $(firstword $(foreach name,mpi-c ompi-c mpich,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))
mpi_sources := $(sort $(wildcard board/host/mpi/*.c runtime/app/cli/mpi/*.c))
ifeq ($(mpi),)
library_sources := $(filter-out $(mpi_sources),$(library_sources))
else
ifneq ($(shell pkg-config --exists '$(MPI_PACKAGE)' 2>/dev/null && echo found),found)
$(error MPI=1 finds no MPI; install pkgconf and libopenmpi-dev or libmpich-dev, or set MPI_PACKAGE)
endif
cli_sources += $(filter runtime/%,$(mpi_sources))
includes += -DTAKT_MPI $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI_PACKAGE)))
libraries += $(shell pkg-config --libs $(MPI_PACKAGE))
endif
-include board/$(BOARD)/board.mk
-include runtime/app/firmware/configure.mk
libraries += $(text_libraries)
public_headers := $(wildcard */takt*.h runtime/*/takt*.h)
copied_headers := $(addprefix $(BUILD)/include/,$(notdir $(public_headers)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

packages = CC=$(call as_word,$(CC)) AR=$(call as_word,$(AR)) \
	CPPFLAGS=$(call as_word,$(libc_features) $(CPPFLAGS) $(CFLAGS) $(borrowed_headers)) sh runtime/package/packages.sh
# Targets that install first build in a second make, which uses all cores unless given a -j.
parallel = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: all run clean help
.DELETE_ON_ERROR:
.SECONDARY:

## Build the library, its public headers and the command line
all: $(BUILD)/libtakt.a $(copied_headers) $(if $(cli_sources),$(BUILD)/takt)

# $(BUILD)/flags and $(BUILD)/sources hold what the last build used, and are rewritten only when
# that changes. Warnings are left out, since they do not change an object.
flags := $(strip $(filter-out $(warnings),$(compile)) $(LDFLAGS))
sources := $(strip $(library_sources) $(cli_sources))
ifneq ($(flags),$(strip $(file <$(BUILD)/flags)))
.PHONY: $(BUILD)/flags
endif
ifneq ($(sources),$(strip $(file <$(BUILD)/sources)))
.PHONY: $(BUILD)/sources
endif

$(BUILD)/flags:
	@$(packages) check build
	@$(probe_toolchain) explain
	@$(if $(text_libraries),$(probe_toolchain) require)
	@mkdir -p $(@D)
	@printf '%s\n' $(call as_word,$(flags)) >$@

$(BUILD)/sources:
	@mkdir -p $(@D)
	@echo '$(sources)' >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags $(library_header)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(compile) -MMD -MP -c $< -o $@

$(call objects,runtime/tune/shipped.c): $(wildcard runtime/tune/*.jsonl)

$(BUILD)/libtakt.a: $(call objects,$(library_sources)) $(board_objects) $(BUILD)/sources
	@echo "  AR  $@"
	@rm -f $@
	@$(AR) rcsD $@ $(filter %.o,$^)

$(BUILD)/takt: $(call objects,$(cli_sources)) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) $(board_libraries) -o $@

$(foreach header,$(public_headers),$(eval $(BUILD)/include/$(notdir $(header)): $(header)))
$(copied_headers):
	@mkdir -p $(@D)
	@cat $(filter $(library_header),$^) $(filter-out $(library_header),$^) >$@

## Do a small night offline, on a tiny model and a made-up log; installs what is missing
run:
	@$(packages) install build
	@$(MAKE) $(parallel) all
	@sh runtime/package/demo.sh $(BUILD)/takt build/demo

## Remove build/
clean:
	rm -rf build

makefiles = $(filter-out %.d,$(MAKEFILE_LIST))
list_targets = echo '$(1)'; awk '/^\#\# /{text=substr($$0,4);next} \
	text{sub(/:.*/,"");printf "  %-22s %s\n",$$0,text;text=""}' $(2); echo

## List the targets
help:
	@$(call list_targets,Building,$(filter-out test/%,$(makefiles)))
	@$(call list_targets,Every change,$(filter test/suites.mk test/tools/tools.mk,$(makefiles)))
	@$(call list_targets,Longer runs and other tools,$(filter-out test/suites.mk test/tools/tools.mk test/bench/%,$(filter test/%,$(makefiles))))
	@$(call list_targets,Benchmarks,$(filter test/bench/%,$(makefiles)))
	@echo "Settings: BOARD=host|cuda, CONFIG=my_board.h, CC, CFLAGS, LDFLAGS, WERROR=1, MPI=1, SANITIZE=address|thread, JOBS=N"
	@echo "Installing: prefix=/usr/local, DESTDIR, bindir, libdir, includedir, mandir"

-include runtime/app/firmware/firmware.mk runtime/package/package.mk
include $(sort $(wildcard test/*.mk test/*/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
