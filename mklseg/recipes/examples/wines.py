"""The chemistry of 178 wines from three cultivars (Forina et al.; the UCI repository), which scikit-learn ships."""

from sklearn.datasets import load_wine

from mklseg.files.text import format_table
from mklseg.recipes.examples.writing import Files

_TABLES = {
    "colour": ("color_intensity", "hue", "od280/od315_of_diluted_wines"),
    "minerals": ("ash", "alcalinity_of_ash", "magnesium"),
    "acids": ("malic_acid", "proline"),
}


def files() -> Files:
    """Three tables of measurements, and train.tsv and test.tsv with each wine's cultivar and alcohol."""
    wines = load_wine()
    ids = [f"w{number:03}" for number in range(len(wines.data))]
    columns = dict(zip(wines.feature_names, wines.data.T.tolist(), strict=True))
    made: Files = {}
    for table, names in _TABLES.items():
        values = [columns[name] for name in names]
        made[f"{table}.tsv"] = format_table(["id", *names], zip(ids, *values, strict=True))
    cultivars = [f"cultivar{number + 1}" for number in wines.target]
    rows = list(zip(ids, cultivars, columns["alcohol"], strict=True))
    made["train.tsv"] = format_table(["id", "label", "alcohol"], rows[::2])
    made["test.tsv"] = format_table(["id", "label", "alcohol"], rows[1::2])
    return made
