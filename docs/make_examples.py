"""Write the made-up tables of the pages on panels and on time: python docs/make_examples.py"""

import datetime
from pathlib import Path

import numpy as np
import polars as pl

EXAMPLES = Path(__file__).parents[1] / "examples"


def wages(workers=150, years=8, firms=25):
    """A course adds 0.02 an hour, and a reform in 2005 adds 0.1. Keen workers take more hours."""
    rng = np.random.default_rng(1)
    worker, year = np.indices((workers, years)).reshape(2, -1)
    moves = np.cumsum(rng.random((workers, years)) < 0.2, axis=1).ravel()
    firm = rng.integers(0, firms, (workers, years + 1))[worker, moves]
    covered, keen = worker % 2, rng.normal(size=worker.size)
    distance, voucher = rng.uniform(1, 20, worker.size), rng.integers(0, 2, worker.size)
    hours = 12 - 0.3 * distance + 2 * voucher + 1.5 * keen + rng.normal(size=worker.size)
    level = rng.normal(2.6, 0.3, workers)[worker] + rng.normal(0, 0.15, firms)[firm] + 0.02 * year
    level += 0.02 * hours + 0.1 * covered * (year >= 4) + 0.05 * keen
    wage = np.exp(level + rng.normal(0, 0.05, worker.size))
    columns = {"worker": worker + 1, "firm": firm + 1, "year": year + 2001, "wage": wage.round(2)}
    columns |= {"hours": hours.clip(0).round(1), "distance": distance.round(1)}
    return pl.DataFrame(columns | {"voucher": voucher, "covered": covered})


def visitors(months=120):
    """Warmth matters more as the years pass, and a price tells a month late."""
    rng = np.random.default_rng(2)
    step, noise = np.arange(months), rng.normal(0, 25, months)
    warmth = 15 - 9 * np.cos(2 * np.pi * step / 12) + rng.normal(0, 2, months)
    price = 10 + np.cumsum(rng.normal(0, 0.4, months))
    for k in range(1, months):
        noise[k] += 0.6 * noise[k - 1]
    count = 700 + (8 + step / 15) * warmth - 25 * np.roll(price, 1) + noise
    days = [datetime.date(2015 + k // 12, k % 12 + 1, 1) for k in range(months)]
    columns = {"visitors": count.astype(int), "warmth": warmth.round(1), "price": price.round(2)}
    return pl.DataFrame({"month": days, **columns})


if __name__ == "__main__":
    wages().write_csv(EXAMPLES / "wages.csv")
    visitors().write_csv(EXAMPLES / "visitors.csv")
