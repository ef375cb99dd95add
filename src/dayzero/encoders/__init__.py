"""From items to vectors and priors, with no ratings."""
