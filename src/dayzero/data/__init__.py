"""The catalogue, the event log and histories, and the rules that interpret them."""
