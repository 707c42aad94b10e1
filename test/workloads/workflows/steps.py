"""The steps that the Python tools run."""

import math
import subprocess


def count_primes(part):
    """Three parts have the 430 primes up to 3,000."""
    numbers = range(max(2, part * 1000), part * 1000 + 1000)
    return sum(all(n % divisor for divisor in range(2, math.isqrt(n) + 1)) for n in numbers)


def fail():
    raise ValueError("no report today")


def stall():
    subprocess.run("echo >>stalled; sleep 999", shell=True, check=True)
