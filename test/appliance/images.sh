#!/bin/sh
# images.sh FOLDER MAKE...    with TAKT, GUEST and KERNEL set; writes FOLDER/DEVICE.cpio
# Each initramfs holds /init and /corpus.txt. They differ in the device that they swap to, so that
# two of them must refuse it. The devices are the guest's: never run these programs outside it.
set -eu
folder=$1
shift

case $GUEST:$(${CC:-cc} -dumpmachine) in
amd64:x86_64-* | arm64:aarch64-*) ;;
*) echo "The appliance is an $GUEST machine, and CC builds for another CPU." >&2 && exit 1 ;;
esac

# write_header SWAP_DEVICE FLAGS...
write_header() {
    device=$1
    shift
    # shellcheck disable=SC2046 # one word for each flag
    "$TAKT" plan --format header --freeze $(cat test/appliance/flags.txt) --data /corpus.txt \
        --pp 2 --threads 2 --recompute full --swap all --swap-device "/dev/$device" \
        --checkpoint-dir /data/run --checkpoint-every 4 --disk-engine io_uring \
        --require pinned,direct,seal "$@" >"$folder/board.h"
    cat >>"$folder/board.h" <<END
#define TAKT_MOUNT_DEVICE "/dev/nvme0n1p1"
#define TAKT_MOUNT_DIR "/data"
#define TAKT_JSON 1
END
}

# fill_root MAKE...
fill_root() {
    "$@" CONFIG="$folder/board.h" BUILD="$folder/build" firmware
    rm -rf "$folder/root"
    mkdir "$folder/root"
    "$(${CC:-cc} -print-prog-name=strip)" -o "$folder/root/init" "$folder/build/takt-firmware"
    cp test/data/fixture/text.txt "$folder/root/corpus.txt"
}

# pack NAME
pack() {
    (cd "$folder/root" && printf '%s\n' * | cpio --quiet -o -H newc -R 0:0) >"$folder/$1.cpio"
}

mkdir -p "$folder"
for name in nvme0n1p1 nvme0n2 nvme0n1p2; do
    write_header "$name"
    fill_root "$@"
    pack "$name"
done

# This kernel has its watchdog as a module, so in two more images a loader comes first.
# pack_with_loader NAME MAKE...
pack_with_loader() {
    name=$1
    shift
    fill_root "$@"
    mv "$folder/root/init" "$folder/root/firmware"
    ${CC:-cc} -static -s test/appliance/loader.c -o "$folder/root/init"
    cp "$KERNEL.modules"/*.ko "$folder/root"
    pack "$name"
}

rm -f "$folder"/watchdog*.cpio
if [ -f "$KERNEL.modules/softdog.ko" ]; then
    write_header nvme0n1p2 --steps 1000000 --timeout 9 --checkpoint-every 16
    printf '#define TAKT_WATCHDOG_SECONDS 10\n#define TAKT_REBOOTS 1\n' >>"$folder/board.h"
    pack_with_loader watchdog "$@"
    # Longer than the 65,535 s that this watchdog can wait.
    write_header nvme0n1p2 --timeout 70000
    pack_with_loader watchdog-hasty "$@"
fi

# A night's model and logs lie on the drive, so its image holds only /init.
# shellcheck disable=SC2046 # one word for each flag
"$TAKT" tune --format header $(cat test/appliance/night.txt) --json --out /data/tuned \
    --model /data/model --data '/data/logs/*.jsonl' --general /data/general.jsonl \
    --guard /data/guard.jsonl --threads 2 --total-memory 64M --require seal >"$folder/board.h"
printf '#define TAKT_MOUNT_DEVICE "/dev/nvme0n1p1"\n#define TAKT_MOUNT_DIR "/data"\n' >>"$folder/board.h"
fill_root "$@"
rm "$folder/root/corpus.txt"
pack night
