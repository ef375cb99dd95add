catalogue: data/01_raw/ml-100k.zip
ratings: data/01_raw/ml-100k.zip
