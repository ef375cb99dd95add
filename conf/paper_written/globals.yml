catalogue: data/01_raw/ml-1m.zip
ratings: data/01_raw/ml-1m.zip
