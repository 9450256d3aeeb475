"""Time and peak memory of every command, on a small input and on one ten times larger.

    python benchmarks/growth.py [WORD ...]

Words choose the cases whose titles hold them. Each command runs in a process of its own. Its seconds are
those of the whole process; growth leaves out the import of the command, which would hide it.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIMED = """
import sys, time
import crlkit.cli.{module}
from crlkit.cli.main import main
start = time.perf_counter()
{call}
print("\\n", time.perf_counter() - start)
"""
PICTURES = """
import pathlib, crlkit, pandas, PIL.Image
data, folder = crlkit.generate("pendulum", samples=200, size=53), pathlib.Path("pictures{n}")
folder.mkdir()
for row in range({n}):
    PIL.Image.fromarray(data.observations(row % 200)[16:]).save(folder / f"{{row}}.png", compress_level=1)
table = pandas.DataFrame(data.factors[[row % 200 for row in range({n})]], columns=data.names)
table.assign(file=[f"{{row}}.png" for row in range({n})]).to_csv(folder / "labels.csv", index=False)
"""
ARRAYS = """
import numpy
rng = numpy.random.default_rng(0)
factors = rng.normal(size=({rows}, {factors}))
codes = numpy.tanh(factors @ rng.normal(size=({factors}, {codes})) / 3)
numpy.savez("arrays.npz", factors=factors, codes=rng.normal(codes, 0.1))
"""
IN_PYTHON = """
import crlkit, numpy
rng = numpy.random.default_rng(0)
images, factors = rng.integers(256, size=({n}, 37, 53, 3), dtype="uint8"), rng.normal(size=({n}, 2))
run = crlkit.train("icm-vae", (images, factors), variables="a,b", graph="a->b", steps=10, report=False)
run.encode(images), run.counterfactual(images, do=dict(a=0))
"""
GRID = """
seeds = list(range({n}))
open("grid.toml", "w").write(
    f"seeds = {{seeds}}\\n[data.synthetic]\\nsamples = 300\\n[methods.supervised]\\nsteps = 10"
)
"""
SCORE = "score arrays.npz:factors arrays.npz:codes"
GENERATE = "import crlkit; crlkit.generate({}, out='data', force=True)".format

# Title, the small n, the command or Python code to time, and Python code that prepares its input.
CASES = [
    ("`generate`, pictures of 37 px", 500, "generate pendulum --size 37 --samples {n} --out drawn{n}", ""),
    ("`inspect`, first import of 53×37 pictures", 500, "inspect pictures{n}", PICTURES),
    (
        "`train`, those pictures",
        500,
        "train icm-vae pictures{n} --like pendulum --steps 10 --out run{n}",
        "",
    ),
    ("`evaluate`, those pictures", 500, "evaluate run{n}", ""),
    ("`encode`, those pictures", 500, "encode run{n} pictures{n} --out codes.csv", ""),
    ("`intervene`, those pictures", 500, "intervene run{n} pictures{n} --do angle=5 --out edited{n}", ""),
    ("`sample`, such pictures", 500, "sample run{n} --samples {n} --out sampled{n}", ""),
    ("Python: `train`, `encode` and `counterfactual`, rows of arrays", 500, IN_PYTHON, ""),
    (
        "`train`, pixels in each of 200 pictures",
        3721,
        "train icm-vae pendulum --samples 200 --size {side} --steps 10 --out large{n}",
        "",
    ),
    (
        "`train`, variables of 2,000 vectors",
        5,
        "train icm-vae data --steps 10 --out wide{n}",
        GENERATE("'synthetic', variables={n}, samples=2000"),
    ),
    (
        "`train tdrl`, frames in each of 20 clips",
        200,
        "train tdrl data --steps 10 --refit-steps 10 --out long{n}",
        GENERATE("'synthetic', design='sequences', frames={n}, samples=20 * {n}"),
    ),
    ("`score`, rows of 5 factors and 50 codes", 1000, SCORE, ARRAYS.format(rows="{n}", factors=5, codes=50)),
    ("`score`, codes of 500 rows", 50, SCORE, ARRAYS.format(rows=500, factors=5, codes="{n}")),
    ("`score`, factors of 500 rows", 5, SCORE, ARRAYS.format(rows=500, factors="{n}", codes=50)),
    ("`bench`, runs", 2, "bench grid.toml --workers 0 --out grid{n}", GRID),
]


def measure(command, folder):
    """Seconds in all, seconds after the import, and peak memory in MB."""
    if "\n" in command:
        code = TIMED.format(module="train", call=command)
    else:
        code = TIMED.format(module=command.split()[0], call=f"main({shlex.split(command)})")
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-c", code], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        if status:
            sys.exit(log.read())
        return time.perf_counter() - start, float(log.read().split()[-1]), usage.ru_maxrss / 1000


if __name__ == "__main__":
    print("| Command, and what grows | From, to | Seconds | Peak MB | Growth |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CRLKIT_CACHE"] = str(Path(folder, "cache"))
        for title, small, command, preparation in CASES:
            if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
                continue
            figures = []
            for n in (small, 10 * small):
                subprocess.run([sys.executable, "-c", preparation.format(n=n)], cwd=folder, check=True)
                figures.append(measure(command.format(n=n, side=round(n**0.5)), folder))
            seconds, work, memory = zip(*figures, strict=True)
            print(
                f"| {title} | {small:,}, {10 * small:,} | {seconds[0]:.1f}, {seconds[1]:.1f} "
                f"| {memory[0]:,.0f}, {memory[1]:,.0f} | {work[1] / work[0]:.1f} |",
                flush=True,
            )
