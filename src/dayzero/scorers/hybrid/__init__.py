"""The default scorer, which combines item content with ratings."""
