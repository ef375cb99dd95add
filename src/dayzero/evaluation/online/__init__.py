"""The statistics of experiments on live traffic, which stay valid however often they are read."""
