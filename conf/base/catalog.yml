# Every dataset after the raw layer is versioned, and is saved atomically.
# `personal` marks those that hold users' ratings or histories, whose rows no preview shows.
# An exported graph shows rows only where it is false.

_stored: &stored
  versioned: true
  credentials: data_root

run:
  type: dayzero.pipelines.provenance.datasets.RunDataset
  filepath: ${globals:root}/runs
  credentials: data_root
  metadata:
    description: The record of each run. A node receives the id of the current run.
    kedro-viz: {layer: reporting}

raw_catalogue:
  type: dayzero.pipelines.provenance.sources.RawDataset
  holds: catalogue
  filepath: &catalogue ${runtime_params:catalogue,${globals:catalogue}}
  columns: ${globals:columns}
  terms: ${globals:terms}
  credentials: database
  metadata:
    description: The items, as a table, an archive or a database.
    kedro-viz: {layer: raw}

raw_ratings:
  type: dayzero.pipelines.provenance.sources.RawDataset
  holds: ratings
  filepath: ${runtime_params:ratings,${runtime_params:catalogue,${globals:ratings}}}
  catalogue: {filepath: *catalogue}
  columns: ${globals:columns}
  events: ${globals:events}
  terms: ${globals:terms}
  credentials: database
  metadata:
    description: The ratings, as a table, an archive or a database such as the service's store.
    kedro-viz: {layer: raw}

raw_comments:
  type: dayzero.pipelines.provenance.sources.RawDataset
  holds: comments
  filepath: ${runtime_params:comments,${globals:comments}}
  catalogue: {filepath: *catalogue}
  metadata:
    description: Text in which people name titles. A file, a directory or a pattern.
    kedro-viz: {layer: raw}

catalogue:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/02_intermediate/catalogue.parquet
  <<: *stored
  validator: dayzero.data.schemas.catalogue
  metadata:
    description: One row for each item, with all its attributes.
    personal: false
    kedro-viz: {layer: intermediate}

ratings:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/02_intermediate/ratings.parquet
  <<: *stored
  validator: dayzero.data.schemas.ratings
  metadata:
    description: Every rating, purchase or other event, with its time.
    personal: true
    kedro-viz: {layer: intermediate}

cases:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/02_intermediate/cases.parquet
  <<: *stored
  validator: dayzero.data.schemas.cases
  metadata:
    description: The ratings that are hidden from the scorers, for testing or for choosing settings.
    personal: true
    kedro-viz: {layer: intermediate}

study_design:
  type: dayzero.pipelines.provenance.datasets.JSONDataset
  filepath: ${globals:root}/02_intermediate/study_design.json
  <<: *stored
  metadata:
    description: Where the ratings came from, and the protocol that drew the cases.
    personal: false
    kedro-viz: {layer: intermediate}

patterns:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/04_feature/patterns.parquet
  <<: *stored
  validator: dayzero.data.schemas.patterns
  metadata:
    description: The most frequent n-grams around titles, with each title written as <m>.
    personal: false
    kedro-viz: {layer: feature}

title_mentions:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/04_feature/title_mentions.parquet
  <<: *stored
  validator: dayzero.data.schemas.title_mentions
  metadata:
    description: How many comments name each item.
    personal: false
    kedro-viz: {layer: feature}

co_mentions:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/04_feature/co_mentions.parquet
  <<: *stored
  validator: dayzero.data.schemas.co_mentions
  metadata:
    description: The items of each comment that names several titles.
    personal: false
    kedro-viz: {layer: feature}

mining_counts:
  type: dayzero.pipelines.provenance.datasets.JSONDataset
  filepath: ${globals:root}/04_feature/mining_counts.json
  <<: *stored
  metadata:
    description: Where the comments came from, and how many were read, skipped and matched.
    personal: false
    kedro-viz: {layer: feature}

prompts:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/05_model_input/prompts.parquet
  <<: *stored
  validator: dayzero.data.schemas.prompts
  metadata:
    description: Templates for the language model, made from the frequent patterns.
    personal: false
    kedro-viz: {layer: model_input}

item_index:
  type: dayzero.pipelines.provenance.datasets.ArraysDataset
  filepath: ${globals:root}/05_model_input/item_index.npz
  <<: *stored
  metadata:
    description: What the language model makes of each item, in the catalogue's order. No rating goes in.
    personal: false
    kedro-viz: {layer: model_input}

lm_scores:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/07_model_output/lm_scores.parquet
  <<: *stored
  validator: dayzero.data.schemas.scores
  metadata:
    description: The ranked items of each language-model run, for each test case.
    personal: false
    kedro-viz: {layer: model_output}

completions:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/07_model_output/completions.parquet
  <<: *stored
  metadata:
    description: What the model lists when it writes freely, looked up in the catalogue.
    personal: false
    kedro-viz: {layer: model_output}

collaborative_scores:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/07_model_output/collaborative_scores.parquet
  <<: *stored
  validator: dayzero.data.schemas.scores
  metadata:
    description: The ranked items of each run that learns from ratings, and of chance.
    personal: false
    kedro-viz: {layer: model_output}

metrics:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/08_reporting/metrics.parquet
  <<: *stored
  validator: dayzero.data.schemas.metrics
  metadata:
    description: Each metric of each run, with its 95% interval.
    personal: false
    kedro-viz: {layer: reporting}

metrics_table:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/08_reporting/metrics.csv
  <<: *stored
  metadata:
    description: The metrics, for a spreadsheet.
    personal: false
    kedro-viz: {layer: reporting}

comparisons:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/08_reporting/comparisons.csv
  <<: *stored
  metadata:
    description: A paired test between every two runs, corrected for their number.
    personal: false
    kedro-viz: {layer: reporting}

beside_the_paper:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/08_reporting/beside_the_paper.csv
  <<: *stored
  metadata:
    description: The paper's figures beside ours, in the environments that reproduce one.
    personal: false
    kedro-viz: {layer: reporting}

example_lists:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/08_reporting/example_lists.parquet
  <<: *stored
  metadata:
    description: A few test users' likes, and what each run recommends to them.
    personal: true
    kedro-viz: {layer: reporting}

accuracy_chart:
  type: dayzero.pipelines.provenance.datasets.ChartDataset
  filepath: ${globals:root}/08_reporting/accuracy_chart.json
  <<: *stored
  metadata:
    description: Each run's accuracy, with its interval.
    personal: false
    kedro-viz: {layer: reporting}

report:
  type: dayzero.pipelines.provenance.datasets.TextDataset
  filepath: ${globals:root}/08_reporting/report.html
  <<: *stored
  metadata:
    description: The whole study on one self-contained page.
    personal: true
    kedro-viz: {layer: reporting}

recommender:
  type: dayzero.pipelines.deployment.dataset.RecommenderDataset
  filepath: ${globals:root}/06_models/recommender.zip
  <<: *stored
  metadata:
    description: The chosen scorer, fitted on all the ratings, which it holds. `dayzero serve` uses it.
    personal: true
    kedro-viz: {layer: serving}

recommendations:
  type: dayzero.pipelines.provenance.datasets.TableDataset
  filepath: ${globals:root}/07_model_output/recommendations.parquet
  <<: *stored
  validator: dayzero.data.schemas.recommendations
  metadata:
    description: The recommender's list for each user in the ratings.
    personal: true
    kedro-viz: {layer: serving}
