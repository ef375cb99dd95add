version: 1
disable_existing_loggers: false

formatters:
  plain:
    format: "%(message)s"

handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stderr

loggers:
  dayzero:
    level: INFO
  # INFO shows every load and save.
  kedro:
    level: WARNING

root:
  handlers: [console]
