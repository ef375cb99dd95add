# Each environment writes under a root of its own. A team can share one, such as
# s3://bucket/dayzero/${environment:}, with its keys under data_root in credentials.yml.
root: data/${environment:}

# The raw files. `--params catalogue=...,ratings=...,comments=...` overrides them for one run.
# null is the demo data or, for the ratings, whatever the catalogue's archive holds. false is none.
catalogue: null
ratings: null
comments: null

# Your names for columns that are not recognised, such as {item_id: sku}.
columns: {}
# What types of event are worth, where they are not usual ones, such as {sample: 2, scroll: 0}.
events: {}
# The terms of the catalogue and the ratings, for the cards of a handoff.
terms: null
