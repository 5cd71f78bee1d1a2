"""Time timsah beside its peers: python benchmarks/run.py [NAME ...]

Each contest runs in a process of its own. Times are the best of several runs, and memory is what
timsah's first run adds to the input. The exit status is 1 if any answers disagree.
"""

import importlib
import subprocess
import sys

import harness

for module in (
    "in_memory",
    "descending",
    "analysing",
    "from_files",
    "by_level",
    "robust",
    "penalties",
    "panels",
    "fresh",
):
    importlib.import_module(module)


def main(names):
    if names[:1] == ["--here"]:
        return 0 if harness.run(names[1]) else 1
    if unknown := set(names) - set(harness.CONTESTS):
        return f"No contest is called {unknown}. They are: {', '.join(harness.CONTESTS)}"
    print("| Work | timsah, ms | MB | Peer | Peer, ms | Ratio | Agree |")
    print("| --- | ---: | ---: | --- | ---: | ---: | --- |", flush=True)
    runs = [[sys.executable, __file__, "--here", name] for name in names or harness.CONTESTS]
    return max(abs(subprocess.run(command).returncode) for command in runs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
