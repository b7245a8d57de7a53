"""Checks with nm that a library can be a guest in firmware: it never allocates, prints, exits or
takes over the process, has no writable global, and exports only names that start with takt_."""

import os
import re
import subprocess
import sys

FORBIDDEN = {
    "allocates": "malloc|calloc|realloc|reallocarray|free|aligned_alloc|posix_memalign|memalign|p?valloc"
    "|s?brk|strn?dup|v?asprintf|f(d|re|mem)?open|open_memstream|tmpfile|popen|(fd)?opendir|scandir|glob"
    "|n?ftw|qsort(_r)?|getline|getdelim|realpath|strerror(_r|_l)?|strsignal|(gm|local)time(_r)?|mktime"
    "|strftime|regcomp|dlopen|backtrace|(set|new)locale|setenv|io_uring_get_probe(_ring)?",
    "prints": "v?[fd]?printf|f?puts|f?putc|putchar|fwrite|fflush|perror|stdout|stderr|syslog|warnx?",
    "exits": "exit|_exit|_Exit|quick_exit|atexit|errx?",
    "takes over the process": "v?fork|system|exec[lv]p?e?|posix_spawnp?|signal|sysv_signal|sigaction|chdir",
}


def symbol_fault(name: str, kind: str, section: str) -> str | None:
    if section == "*UND*":
        # glibc renames calls for large files, for _FORTIFY_SOURCE and for newer standards.
        for deed, names in FORBIDDEN.items():
            if re.fullmatch(rf"(__)?({names})(64)?(_chk|_unlocked)?", name):
                return f"calls {name}, which {deed}"
    elif re.match(r"\.[stl]?(data|bss)|\*COM\*", section) and not section.startswith(".data.rel.ro"):
        return f"{name} is a writable global"
    elif kind.isupper() and not name.startswith("takt_"):
        return f"{name} is exported, and does not start with takt_"
    return None


def check(library: str) -> list[str]:
    command = [os.environ.get("NM", "nm"), "--format=sysv", "--print-file-name", library]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines() if "|" in line]
    faults = [] if rows else [f"{library}: no symbols found"]
    for row in rows:
        member, _, name = row[0].rpartition(":")
        # What nvcc generates registers itself through globals. Kernel files have no other host code.
        if member.endswith(".cu.o"):
            continue
        if fault := symbol_fault(name, row[2], row[6]):
            faults.append(f"{member}: {fault}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(check(sys.argv[1])) or 0)
