"""`python -m benchmarks [NAME...]` prints a table of the named benchmarks, or of all."""

import pkgutil
import sys

BENCHMARKS = {
    "simulator": "simulator:rows",
    "dqn": "dqn:rows",
    "start-up": "commands:start_up",
    "learning": "commands:learning",
    "demo": "commands:demo",
    "exact": "commands:exact",
    "leduc": "leduc:rows",
    "panel": "panel_accuracy:rows",
    "large": "commands:large",
    "population": "population:rows",
    "forest-speed": "forest:speed",
    "forest-1v1": "forest:double_oracle",
    "forest-optgradfp": "forest:optgradfp",
    "forest-optgradfp-plus": "forest:optgradfp_plus",
    "forest-8v8": "forest:eight",
    "forest-many": "forest:many",
    "audit": "audit:rows",
    "solvers": "solvers:rows",
    "dynamics": "dynamics:rows",
    "parks": "parks:rows",
    "parks-learning": "parks:learning",
    "scaling": "scaling:rows",
    "rllib": "rllib:rows",
    "gpu": "gpu:rows",
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
print("| Work | Result |\n|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    for work, result in pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")():
        print(f"| {work} | {result} |", flush=True)
