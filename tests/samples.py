"""Small inputs that many tests share."""

import pandas as pd

from dayzero.data.ratings import Ratings
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer

_FILMS = """
Alien (1979);Horror|Sci-Fi
Aliens (1986);Action|Sci-Fi
Matrix, The (1999);Action|Sci-Fi
Inception (2010);Sci-Fi
Blade Runner (1982);Sci-Fi
Terminator, The (1984);Action|Sci-Fi
Thing, The (1982);Horror
Shining, The (1980);Horror
Heat (1995);Crime
Psycho (1960);Horror
Psycho (1998);Horror
It (2017);Horror
Up (2009);Animation
Her (2013);Romance
Toy Story (1995);Animation
Toy Story 2 (1999);Animation
Lion King, The (1994);Animation
Misérables, Les (1995);Drama
Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001);Romance
Good, the Bad and the Ugly, The (1966);Western
Princess Bride, The (1987);Romance
Singin' in the Rain (1952);Musical
1984 (1984);Drama
Notting Hill (1999);Romance
"""
FILMS = pd.DataFrame(
    [(f"f{n}", *line.split(";")) for n, line in enumerate(_FILMS.strip().splitlines())],
    columns=["item_id", "title", "genres"],
)


def fit_model(name, catalogue, ratings=None, **settings):
    return fit_scorer(build_scorer(name, settings), catalogue, ratings).model


def build_catalogue(titles=None):
    if titles is None:
        return read_catalogue(FILMS)
    ids = [f"{n:04}" for n in range(len(titles))]
    return read_catalogue(pd.DataFrame({"item_id": ids, "title": titles}))


def build_ratings(table, catalogue):
    return Ratings.from_log(read_ratings(table, catalogue).table, catalogue)


def get_merged_values(log, field, liked_from=None):
    """Return the array `field` of the ratings of `log`, by user id and item id."""
    ratings, ids = (
        Ratings.from_log(log, build_catalogue(), liked_from),
        build_catalogue().table["item_id"],
    )
    pairs = [
        (ratings.user_ids[u], ids[i]) for u, i in zip(ratings.users, ratings.items, strict=True)
    ]
    return dict(zip(pairs, getattr(ratings, field).tolist(), strict=True))


def build_table(rows, columns="user_id item_id rating timestamp"):
    return pd.DataFrame(rows, columns=columns.split()[: len(rows[0])])
