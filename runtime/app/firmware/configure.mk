# Reads CONFIG=, or features among the flags, before the library's rules are made.

# A header's own settings come first; the board's settings of the link are not a header's to change.
header_compile = $(filter-out -DTAKT_LINK_% $(library_settings),$(compile)) -DTAKT_CONFIGURED

ifneq ($(filter-out clean help,$(or $(MAKECMDGOALS),all)),)
ifneq ($(value CONFIG)$(filter -DTAKT_WITH_%,$(CPPFLAGS) $(CFLAGS)),)
configured := $(shell sh runtime/app/firmware/configure.sh $(config_file) $(BUILD)/config \
	$(CC) $(filter -DTAKT_CUDA,$(required)) $(includes) $(CPPFLAGS) $(filter-out -W%,$(CFLAGS)) \
	$(sanitize_$(SANITIZE)))
ifeq ($(filter ok,$(configured)),)
$(error the configuration is refused)
endif
library_header := $(BUILD)/config/library.h
library_settings := --include=$(library_header)
required += $(library_settings)

# $(configured) names the features that are off. These are the files that go with each.
checkpoint_tools := $(addprefix io/checkpoint/,adapted export% inspect peek) runtime/models/checkpoints
files_of_PLANNER := $(filter-out %/plan %/build %/memory,$(basename $(wildcard runtime/strategy/*.c))) \
	sched/planner/% $(addprefix sched/schedule/,csv rebuild replay)
files_of_REPORTS := $(addprefix runtime/report/,figures json plan report tables timeline sketch% trace) sched/picture/%
files_of_SWAP := io/swap/% runtime/execute/disk_lane $(addprefix sched/compiler/,swap_% offload_pass)
files_of_CHECKPOINTS := $(filter-out %/tokenizer,$(basename $(wildcard io/checkpoint/*.c))) \
	$(checkpoint_tools) $(addprefix runtime/state/,adopt folders visit) io/disk/location
files_of_MODEL_FOLDERS := $(checkpoint_tools) io/tensors/model_folder io/tensors/peft% runtime/models/config runtime/models/folder \
	io/tensors/weight_% runtime/model/in_file runtime/execute/file_weights% runtime/models/stacks
files_of_GGUF := $(basename $(wildcard io/*/*gguf*.c runtime/models/*gguf*.c))
files_of_EXPERTS := board/host/kernels/grouped runtime/model/experts runtime/models/mixture runtime/models/stacks
files_of_EVALUATION := runtime/tasks/evaluate runtime/state/visit \
	sched/compiler/beside_pass
files_of_EXAMPLES := io/tokenizer/% io/template/% io/examples/% runtime/data/batch runtime/data/examples
files_of_TUNE := runtime/tune/%
files_of_SEAL := runtime/seal/%
files_of_AVX2 := board/host/kernels/avx2 board/host/int16/avx2
files_of_AVX512 := board/host/kernels/avx512 board/host/bf16/native board/host/bf16/offer \
	board/host/int16/avx512
files_of_BF16 := board/host/bf16/%
files_of_INT16 := board/host/int16/%
files_of_both := $(if $(filter CHECKPOINTS,$(configured)),$(if $(filter MODEL_FOLDERS,$(configured)), \
	io/tensors/% io/checkpoint/tokenizer io/format/safetensors \
	runtime/state/adapters io/format/element io/format/json_file io/disk/access io/disk/stream))
left_out := $(files_of_both) $(foreach feature,$(configured),$(files_of_$(feature)))
library_sources := $(filter-out $(left_out:=.c),$(library_sources))

# What only sets up or hands out work is built for size. Kernels, data and the planner's search are not.
cold_sources := $(addprefix arena/,arena naming status stored text) $(addprefix board/,kernel thread worker host/board host/world) \
	$(addprefix io/,format/json format/json_grammar data/token_file data/pattern data/files disk/filesystem disk/folders) \
	sched/compiler/% sched/schedule/% \
	$(addprefix runtime/,model/% models/% data/% strategy/build strategy/memory compile/% ranks/% execute/% \
	state/checkpointer state/loader tasks/% app/run/%)
cold_objects := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter $(cold_sources:=.c),$(library_sources) $(run_sources)))
$(cold_objects): private optimize += -Os
$(BUILD)/firmware/%.o: private optimize += -Os

ifneq ($(filter IO_URING,$(configured)),)
includes += -DTAKT_NO_LIBURING
libraries := $(filter-out -luring,$(libraries))
endif
ifneq ($(filter LIBAIO,$(configured)),)
includes += -DTAKT_NO_LIBAIO
libraries := $(filter-out -laio,$(libraries))
endif
ifneq ($(filter EXAMPLES,$(configured)),)
text_libraries :=
endif

# The command line has a flag for each of these.
ifneq ($(filter PLANNER REPORTS SWAP CHECKPOINTS MODEL_FOLDERS GGUF EXAMPLES EXPERTS EVALUATION TUNE SEAL BF16 INT16,$(configured)),)
cli_sources :=
endif
endif
endif
