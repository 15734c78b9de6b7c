"""What the machine is, and what a process takes of it. Read from /proc, so for Linux only."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path


def hardware():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    server = re.match(r"(\w+).*? v=(\S+)", subprocess.check_output([program, "--version"], text=True))
    return (
        f"{len(os.sched_getaffinity(0))} cores ({name[1] if name else platform.machine()}), "
        f"{memory:.0f} GB of memory, Linux, Python {platform.python_version()}, {server[1]} {server[2]}."
    )


def megabytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
