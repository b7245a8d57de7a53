# The firmware as the only program of an emulated machine. docs/firmware.md describes the run.

KERNEL ?= build/appliance/vmlinuz

.PHONY: appliance
## Boot the firmware in QEMU, kill it, boot it again, and compare its digest with the host's
appliance:
	@$(packages) install build appliance
	@$(MAKE) $(parallel) all $(KERNEL)
	@TAKT=$(BUILD)/takt KERNEL='$(KERNEL)' sh test/appliance/images.sh build/appliance $(MAKE) $(parallel)
	@$(test_environment) TAKT_KERNEL='$(KERNEL)' python3 test/appliance/appliance_check.py

build/appliance/vmlinuz:
	@sh test/appliance/kernel.sh $@
