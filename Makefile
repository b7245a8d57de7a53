# `make help` lists the targets. Everything is written under build/.

BOARD ?= host
SANITIZE ?=
CFLAGS ?= -O2 -g

ifeq ($(wildcard board/$(BOARD)),)
$(error BOARD=$(BOARD) names no folder in board/; use BOARD=host)
endif

sanitize_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_thread := -fsanitize=thread
BUILD ?= build/$(BOARD)$(if $(SANITIZE),-$(SANITIZE))

warnings := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef $(if $(WERROR),-Werror)
# Public headers include each other by bare name, as they do once installed.
includes := $(addprefix -iquote ,. arena sched board io runtime runtime/llama)
# A compiler that fuses a multiply and an add on its own would make bits depend on the CPU.
required := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -ffp-contract=off -fno-math-errno -pthread
compile = $(CC) $(required) $(includes) $(warnings) $(CPPFLAGS) $(CFLAGS) $(sanitize_$(SANITIZE))
link = $(CC) -pthread $(CFLAGS) $(sanitize_$(SANITIZE)) $(LDFLAGS)
libraries := -luring -laio -lm

library_sources := $(sort $(wildcard arena/*.c sched/*.c board/*.c board/$(BOARD)/*.c \
	board/$(BOARD)/*/*.c io/*.c runtime/*.c runtime/llama/*.c))
cli_sources := $(sort $(wildcard runtime/cli/*.c))
public_headers := $(wildcard */takt*.h runtime/llama/takt*.h)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all clean help
.DELETE_ON_ERROR:
.SECONDARY:

## Build the library and the command line
all: $(BUILD)/libtakt.a $(if $(cli_sources),$(BUILD)/takt)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(compile) -MMD -MP -c $< -o $@

$(BUILD)/libtakt.a: $(call objects,$(library_sources))
	@echo "  AR  $@"
	@rm -f $@
	@$(AR) rcsD $@ $^

$(BUILD)/takt: $(call objects,$(cli_sources)) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) -o $@

## Remove build/
clean:
	rm -rf build

## List the targets
help:
	@awk '/^## /{text=substr($$0,4);next} text{sub(/:.*/,"");printf "  %-20s %s\n",$$0,text;text=""}' \
		$(filter-out %.d,$(MAKEFILE_LIST))

include $(sort $(wildcard test/*.mk test/*/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
