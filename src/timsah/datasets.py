"""The two built-in tables."""

import polars as pl


def timsah() -> pl.DataFrame:
    """15 alligators of Central Florida: snout length, `uzunluk`, and weight, `agirlik`.

    As printed in Uzay Çetin, "R ile Doğrusal Bağlanım" (2017), who credits R-bloggers. The source
    gives no units.
    """
    length = "3.87 3.61 4.33 3.43 3.81 3.83 3.46 3.76 3.50 3.58 4.19 3.78 3.71 3.73 3.78"
    weight = "4.87 3.93 6.46 3.33 4.38 4.70 3.50 4.50 3.58 3.64 5.90 4.43 4.38 4.42 4.25"
    columns = {"uzunluk": length, "agirlik": weight}
    return pl.DataFrame({name: list(map(float, text.split())) for name, text in columns.items()})


def women() -> pl.DataFrame:
    """The mean `weight` in pounds of American women of each `height` in inches.

    From The World Almanac and Book of Facts, 1975, as in R's datasets.
    """
    weight = [115, 117, 120, 123, 126, 129, 132, 135, 139, 142, 146, 150, 154, 159, 164]
    return pl.DataFrame({"height": range(58, 73), "weight": weight})
