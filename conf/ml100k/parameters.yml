reporting:
  title: dayzero on MovieLens 100K
